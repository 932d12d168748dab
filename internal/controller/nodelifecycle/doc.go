// Package nodelifecycle detects failed nodes, taints them, and evicts the pods that do not tolerate a NoExecute
// taint. It does the work of two stock controllers: the node lifecycle controller and the taint eviction controller.
//
// Start with Decide in controller.go. There are three kinds of key, and a failed node goes through them in order.
//
// The reconcile of a node (reconcileNode in controller.go):
//
//  1. It sets the node's conditions to Unknown if no heartbeat has arrived within the node monitor grace period
//     (heartbeat.go).
//  2. Otherwise it makes the node's taints match its conditions (taints.go). NoSchedule taints are added at once,
//     and NoExecute taints only when the zone's eviction rate allows.
//
// The reconcile of all zones together (reconcileZones in zones.go):
//
//  1. It computes each zone's disruption state and eviction rate (zone_health.go).
//  2. It allows the failed nodes of each zone to get their NoExecute taint, one at a time, at that rate.
//
// The reconcile of a pod (reconcilePod in eviction.go):
//
//  1. It marks the pod as not ready if its node is unreachable.
//  2. It performs taint-based eviction: it deletes the pod when its tolerationSeconds for a NoExecute taint expire.
package nodelifecycle
