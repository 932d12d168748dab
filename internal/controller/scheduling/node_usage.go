package scheduling

import "github.com/muster-k8s/muster/scheduler"

// NodeUsage has the few numbers of a scheduler.Node that are read for every pod with new requests, in a form that leaves
// little to compute. Those of thousands of nodes fit in the processor's cache, which the nodes themselves do not.
type NodeUsage struct {
	CPU, Memory   ResourceUsage
	HasRoomForPod bool
	// HasFractions is false if the node's size is zero, or so large that rounding errors in a fraction could change a score.
	HasFractions bool
}

// ResourceUsage is a node's use of CPU, in millicores, or of memory, in bytes.
type ResourceUsage struct {
	// Free is the allocatable amount less the requested one.
	Free int64
	// These are fractions of the allocatable amount: one unit, the pods' requests, and their scheduler.Estimate.
	Unit, Requested, Estimated float64
}

// MaxForFractions is 4 TiB. One unit of a smaller amount is several times the rounding error in a sum of its fractions.
const MaxForFractions = 1 << 42

// UsageOf returns a node's NodeUsage.
func UsageOf(node *scheduler.Node) NodeUsage {
	cpu, memory := node.Allocatable.MilliCPU, node.Allocatable.Memory
	return NodeUsage{
		CPU:           resourceUsageOf(cpu, node.Requested.MilliCPU, node.Estimate.MilliCPU),
		Memory:        resourceUsageOf(memory, node.Requested.Memory, node.Estimate.Memory),
		HasRoomForPod: len(node.Pods) < node.MaxPods,
		HasFractions:  min(cpu, memory) > 0 && max(cpu, memory) < MaxForFractions,
	}
}

func resourceUsageOf(allocatable, requested, estimated int64) ResourceUsage {
	whole := float64(allocatable)
	return ResourceUsage{
		Free:      allocatable - requested,
		Unit:      1 / whole,
		Requested: float64(requested) / whole,
		Estimated: float64(estimated) / whole,
	}
}
