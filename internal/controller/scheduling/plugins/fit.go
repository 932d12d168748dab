package plugins

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/controller/scheduling"
	"github.com/muster-k8s/muster/scheduler"
)

// Fit keeps a pod off nodes that lack room for it, and ranks the rest by how full they are.
type Fit struct {
	dependsOnNodePods
	args FitArgs
}

// FitArgs configure Fit. The zero value prefers the emptiest node, by CPU and memory.
type FitArgs struct {
	// Extended resources with these names, or domains, are left to something else to check.
	IgnoredResources, IgnoredResourceGroups []string

	Strategy  Strategy
	Resources []WeightedResource
	// Curve is for RequestedToCapacityRatio, in rising order of utilization.
	Curve []CurvePoint
}

// NewFit returns the plugin.
func NewFit(args FitArgs) *Fit {
	if len(args.Resources) == 0 {
		args.Resources = []WeightedResource{{corev1.ResourceCPU, 1}, {corev1.ResourceMemory, 1}}
	}
	return &Fit{args: args}
}

// Name implements scheduler.Plugin.
func (*Fit) Name() string { return "NodeResourcesFit" }

// PreFilter implements scheduler.FilterPlugin.
func (p *Fit) PreFilter(pod *scheduler.Shape, _ scheduler.Cluster) (scheduler.Filter, *scheduler.Rejection) {
	needs := &fitFilter{pod.Requests}
	needs.Scalars = slices.DeleteFunc(slices.Clone(needs.Scalars), func(s scheduler.Scalar) bool { return p.ignores(string(s.Name)) })
	return needs, nil
}

func (p *Fit) ignores(resource string) bool {
	group, _, isExtended := strings.Cut(resource, "/")
	return isExtended && !strings.Contains(resource, corev1.ResourceDefaultNamespacePrefix) &&
		(slices.Contains(p.args.IgnoredResources, resource) || slices.Contains(p.args.IgnoredResourceGroups, group))
}

// shortage is a set of things that a node lacks.
type shortage uint8

const (
	lacksPodSlot shortage = 1 << iota
	lacksCPU
	lacksMemory
	lacksStorage
	// tooSmall means that the node would lack something even if it were empty.
	tooSmall
	shortageSets
)

// shortageRejections has a rejection ready for every shortage, so that a full
// cluster costs no allocations.
var shortageRejections = func() (table [shortageSets]scheduler.Rejection) {
	for set := range table {
		table[set].Preemptible = shortage(set)&tooSmall == 0
		for bit, reason := range []string{"Too many pods", "Insufficient cpu", "Insufficient memory", "Insufficient ephemeral-storage"} {
			if set&(1<<bit) != 0 {
				table[set].Reasons = append(table[set].Reasons, reason)
			}
		}
	}
	return table
}()

func shortageOf(what shortage, needed, allocatable, requested int64) shortage {
	switch {
	case needed <= allocatable-requested || needed == 0:
		return 0
	case needed > allocatable:
		return what | tooSmall
	}
	return what
}

type fitFilter struct{ scheduler.Resources }

func (f *fitFilter) Filter(node *scheduler.Node) *scheduler.Rejection {
	lacking := shortageOf(lacksCPU, f.MilliCPU, node.Allocatable.MilliCPU, node.Requested.MilliCPU) |
		shortageOf(lacksMemory, f.Memory, node.Allocatable.Memory, node.Requested.Memory) |
		shortageOf(lacksStorage, f.EphemeralStorage, node.Allocatable.EphemeralStorage, node.Requested.EphemeralStorage)
	if len(node.Pods) >= node.MaxPods {
		lacking |= lacksPodSlot
	}
	var rejection *scheduler.Rejection
	if lacking != 0 {
		rejection = &shortageRejections[lacking]
	}
	for _, scalar := range f.Scalars {
		if short := shortageOf(lacksPodSlot, scalar.Amount, node.Allocatable.Of(scalar.Name), node.Requested.Of(scalar.Name)); short != 0 {
			rejection = withInsufficient(rejection, scalar.Name, short&tooSmall == 0)
		}
	}
	return rejection
}

// Cause implements scheduling.CauseReporter.
func (f *fitFilter) Cause(node *scheduler.Node) scheduling.Cause {
	var cause scheduling.InsufficientResources
	check := func(name corev1.ResourceName, requested, allocatable, used int64) {
		if free := max(allocatable-used, 0); requested > free {
			short := scheduling.Shortage{Resource: name, Requested: requested, Free: free, Allocatable: allocatable}
			cause.Shortages = append(cause.Shortages, short)
		}
	}
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage} {
		check(name, f.Of(name), node.Allocatable.Of(name), node.Requested.Of(name))
	}
	for _, scalar := range f.Scalars {
		check(scalar.Name, scalar.Amount, node.Allocatable.Of(scalar.Name), node.Requested.Of(scalar.Name))
	}
	check(corev1.ResourcePods, 1, int64(node.MaxPods), int64(len(node.Pods)))
	return cause
}

func withInsufficient(others *scheduler.Rejection, resource corev1.ResourceName, canFree bool) *scheduler.Rejection {
	if others == nil {
		others = &shortageRejections[0]
	}
	return &scheduler.Rejection{
		Reasons:     append(slices.Clip(others.Reasons), "Insufficient "+string(resource)),
		Preemptible: others.Preemptible && canFree,
	}
}
