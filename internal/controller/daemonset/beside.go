package daemonset

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
)

// This file serves package beside, whose view has the pods of other workloads only on the nodes that it asks for.

// NodesNeedingRoom returns the sorted nodes on which a DaemonSet's release depends on the other pods there. It chooses
// among the given nodes, and those whose pods the last Decide wanted to change.
func (c *Controller) NodesNeedingRoom(set types.UID, known []string) []string {
	cache := c.caches[set]
	if cache == nil {
		return nil
	}
	nodes := slices.Clone(known)
	for _, entry := range cache.written {
		nodes = append(nodes, entry.node)
	}
	nodes = slices.DeleteFunc(nodes, func(node string) bool {
		entry := cache.entries.Get(node)
		return entry == nil || !entry.status.dependsOnRoom
	})
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

// Forget frees what the controller keeps for a DaemonSet that it will not reconcile for some time.
func (c *Controller) Forget(set types.UID) { delete(c.caches, set) }
