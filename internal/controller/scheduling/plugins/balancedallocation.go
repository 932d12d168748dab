package plugins

import (
	"math"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/scheduler"
)

// BalancedAllocation prefers the nodes on which a pod evens out the use of resources.
type BalancedAllocation struct {
	dependsOnNodePods
	resources []corev1.ResourceName
}

// NewBalancedAllocation returns the plugin for the given resources, or for CPU and memory.
func NewBalancedAllocation(resources []corev1.ResourceName) *BalancedAllocation {
	if len(resources) == 0 {
		resources = []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}
	}
	return &BalancedAllocation{resources: resources}
}

// Name implements scheduler.Plugin.
func (*BalancedAllocation) Name() string { return "NodeResourcesBalancedAllocation" }

// PreScore implements scheduler.ScorePlugin.
func (p *BalancedAllocation) PreScore(pod *scheduler.Shape, _ scheduler.Cluster) scheduler.Scorer {
	var s balanceScorer
	asksForAny := false
	for _, name := range p.resources {
		if d, counts := requestFor(pod, name); counts {
			s.requests = append(s.requests, d)
			asksForAny = asksForAny || d.amount > 0
		}
	}
	if !asksForAny {
		return nil
	}
	return &s
}

type balanceScorer struct{ requests []resourceRequest }

// Score is 75 where the pod leaves the balance as it is, and up to 25 more or less.
func (s *balanceScorer) Score(node *scheduler.Node) int64 {
	var room [2][4]float64 // keeps the usual case off the heap
	before, after := room[0][:0], room[1][:0]
	for i := range s.requests {
		d := &s.requests[i]
		if capacity := float64(d.in(&node.Allocatable)); capacity != 0 {
			used := d.in(&node.Requested)
			before = append(before, fractionUsed(used, capacity))
			after = append(after, fractionUsed(used+d.amount, capacity))
		}
	}
	const half = scheduler.MaxScore / 2
	return half + (half+balanceOf(after)-balanceOf(before))/2
}

func fractionUsed(used int64, capacity float64) float64 {
	if fraction := float64(used) / capacity; fraction < 1 {
		return fraction
	}
	return 1
}

// balanceOf is MaxScore less the standard deviation of the shares, in percent.
func balanceOf(shares []float64) int64 {
	if len(shares) == 2 {
		return int64((1 - math.Abs(shares[0]-shares[1])/2) * scheduler.MaxScore)
	}
	return int64((1 - standardDeviation(shares)) * scheduler.MaxScore)
}

func standardDeviation(shares []float64) float64 {
	if len(shares) < 2 {
		return 0
	}
	var sum, squares float64
	for _, share := range shares {
		sum += share
	}
	mean := sum / float64(len(shares))
	for _, share := range shares {
		squares += (share - mean) * (share - mean)
	}
	return math.Sqrt(squares / float64(len(shares)))
}
