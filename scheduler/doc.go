// Package scheduler defines the plugin interfaces of Muster's scheduler, and the pods and nodes that plugins see.
// To add a plugin, pass a [Registration] to muster.Main. The program in examples/plugin does that.
//
// # Extension points
//
// The extension points are a subset of kube-scheduler's, and run in this order:
//
//   - [FilterPlugin] rules out the nodes on which a pod cannot run.
//   - [ScorePlugin] ranks the remaining nodes, which are called feasible.
//   - [ReservePlugin] records what the pod will use on the chosen node.
//   - [PermitPlugin] can delay or deny the binding.
//   - [PreBindPlugin] does I/O that must precede the binding.
//
// # Shapes and scopes
//
// Unlike in kube-scheduler, filter and score plugins are not given a pod. They are given a [Shape], which stands
// for all pods that have the same scheduling requirements, such as the replicas of a ReplicaSet. The plugin
// returns a [Filter] or a [Scorer] for the shape, and the scheduler applies that to nodes. State that a
// kube-scheduler plugin would put in CycleState goes in the Filter or Scorer.
//
// A plugin that declares a [Scope] lets the scheduler cache its results from one pod of a shape to the next, and
// ask again only about the nodes that changed. A plugin that declares none is correct but slow.
//
// # Rules for every plugin
//
// A plugin must be deterministic. It must not modify a [Shape], a [Node] or a [Topology], and must not keep a
// *Node after the call in which it got it: use [Node.Index] to keep data by node.
//
// Only PreBind may block. All other methods run on the scheduler's goroutine, one call at a time, except as
// [NodeScope] and [Tracker] describe.
package scheduler
