// Package replicaset is the controller for ReplicaSets and for ReplicationControllers. It keeps the number of
// their active pods equal to spec.replicas. Start reading at [Controller.Decide].
//
// The code says "ReplicaSet" for both kinds, and replicaset.go hides the differences between them.
//
// # What a reconcile does
//
//  1. It takes the pod counts, which [Controller.Observe] keeps up to date, and requeues the ReplicaSet for the
//     moment when the next pod will have been ready for minReadySeconds (counts.go). For a ReplicaSet that is
//     being deleted, it then only updates the status.
//  2. It releases the pods that the selector does not match, and adopts the orphans that it does match
//     (controller.go). If it adopts any, scaling waits for the next reconcile.
//  3. If there are too few pods, it creates them with slow start, in batches of 1, 2, 4 and so on (scale_up.go).
//     The FailedPodBackoff gate delays this after pods have failed early (backoff.go).
//  4. If there are too many pods, it deletes some. scale_down.go has the order of pods on scale-down, including
//     the pod-deletion-cost annotation. The SpreadAwareScaleDown gate adds topology spread to it (spread.go).
//  5. It updates the status, including the ReplicaFailure condition (status.go).
//
// There is nothing like stock's expectations here. The engine does not reconcile a ReplicaSet again until the
// view shows the pods that it created or deleted.
//
// adapter.go describes both kinds to code outside this package.
package replicaset
