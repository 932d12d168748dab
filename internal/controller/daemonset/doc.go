// Package daemonset is the DaemonSet controller. It keeps one pod on each eligible node, and replaces the pods
// when the template changes.
//
// Start with Decide in controller.go. A reconcile does the following, in order. It ends after any of steps 1, 2
// and 4 that has something to write.
//
//  1. It adopts orphaned pods.
//  2. It syncs the ControllerRevisions, using package history.
//  3. It evaluates the nodes that have changed (node_status.go). template.go says which nodes are eligible, and
//     update_strategy.go has the rules for maxUnavailable and maxSurge. A rollout leaves out the nodes that are down
//     (left_nodes.go) or full (room.go).
//  4. If the DaemonSet has a rollout, it advances through the steps (steps.go) and chooses the canary nodes
//     (canaries.go).
//  5. It releases, deletes and creates pods, as far as the update budget allows (writes.go). Failed pods are
//     replaced with a backoff (backoff.go), and a node whose write was refused waits for the others (refusals.go).
//  6. If no pod needs a write, it deletes old revisions beyond revisionHistoryLimit.
//  7. It writes the status (status.go).
//
// The result for each node, and the totals over all nodes, are cached between reconciles (node_status_cache.go).
// A pod or node event therefore costs the same whether the cluster has five nodes or five thousand.
package daemonset
