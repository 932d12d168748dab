package plugins

import (
	"math"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/muster-k8s/muster/scheduler"
)

// Strategy is how Fit turns a node's utilization into a score.
type Strategy uint8

// The strategies.
const (
	LeastAllocated Strategy = iota
	MostAllocated
	RequestedToCapacityRatio
)

// WeightedResource is a resource that counts towards Fit's score.
type WeightedResource struct {
	Name   corev1.ResourceName
	Weight int64
}

// CurvePoint is the score, out of MaxScore, at a percentage of utilization.
type CurvePoint struct{ Utilization, Score int64 }

// resourceRequest is how much of one resource a pod wants.
type resourceRequest struct {
	name   corev1.ResourceName
	kind   resourceKind
	amount int64
	weight int64
}

// resourceKind spares the scoring loops a comparison of names.
type resourceKind uint8

const (
	cpuResource resourceKind = iota
	memoryResource
	otherResource
)

// requestFor returns the pod's demand for a resource, and whether that resource counts:
// an extended one does only for the pods that use it.
func requestFor(pod *scheduler.Shape, name corev1.ResourceName) (resourceRequest, bool) {
	d := resourceRequest{name: name, kind: otherResource, amount: pod.Requests.Of(name)}
	switch name {
	case corev1.ResourceCPU:
		d.kind = cpuResource
	case corev1.ResourceMemory:
		d.kind = memoryResource
	default:
	}
	return d, d.kind != otherResource || d.amount > 0 || name == corev1.ResourceEphemeralStorage
}

func (d *resourceRequest) in(r *scheduler.Resources) int64 {
	switch d.kind {
	case cpuResource:
		return r.MilliCPU
	case memoryResource:
		return r.Memory
	default:
		return r.Of(d.name)
	}
}

// PreScore implements scheduler.ScorePlugin.
func (p *Fit) PreScore(pod *scheduler.Shape, _ scheduler.Cluster) scheduler.Scorer {
	s := &allocationScorer{strategy: p.args.Strategy, curve: p.args.Curve}
	estimate := incomingEstimate(pod)
	for _, r := range p.args.Resources {
		d, counts := requestFor(pod, r.Name)
		switch d.kind {
		case cpuResource:
			d.amount = estimate.MilliCPU
		case memoryResource:
			d.amount = estimate.Memory
		default:
		}
		if d.weight = r.Weight; counts {
			s.requests = append(s.requests, d)
		}
	}
	return s
}

// incomingEstimate is the pod's Estimate, but for one difference that stock has: while
// a pod is being placed, its pod-level requests count for fitting but not for this score.
func incomingEstimate(pod *scheduler.Shape) scheduler.Estimate {
	if !resourcehelper.IsPodLevelRequestsSet(pod.Pod) {
		return pod.Estimate
	}
	padded := resourcehelper.PodRequests(pod.Pod, resourcehelper.PodResourcesOptions{
		SkipPodLevelResources: true,
		NonMissingContainerRequests: corev1.ResourceList{
			corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("200Mi"),
		},
	})
	return scheduler.Estimate{MilliCPU: padded.Cpu().MilliValue(), Memory: padded.Memory().Value()}
}

type allocationScorer struct {
	strategy Strategy
	curve    []CurvePoint
	requests []resourceRequest
}

func (s *allocationScorer) Score(node *scheduler.Node) int64 {
	var total, weights int64
	for i := range s.requests {
		d := &s.requests[i]
		var capacity, used int64
		switch d.kind {
		case cpuResource:
			capacity, used = node.Allocatable.MilliCPU, node.Estimate.MilliCPU
		case memoryResource:
			capacity, used = node.Allocatable.Memory, node.Estimate.Memory
		default:
			capacity, used = node.Allocatable.Of(d.name), node.Requested.Of(d.name)
		}
		if capacity == 0 {
			continue
		}
		used = min(used+d.amount, capacity)
		if s.strategy == LeastAllocated {
			used = capacity - used
		}
		score := used * scheduler.MaxScore / capacity
		if s.strategy == RequestedToCapacityRatio {
			if score = interpolate(s.curve, score); score == 0 {
				continue
			}
		}
		total, weights = total+score*d.weight, weights+d.weight
	}
	switch {
	case weights == 0:
		return 0
	case s.strategy == RequestedToCapacityRatio:
		return int64(math.Round(float64(total) / float64(weights)))
	}
	return total / weights
}

// interpolate reads a score off straight lines between the points, level beyond both ends.
func interpolate(curve []CurvePoint, utilization int64) int64 {
	left := curve[0]
	for _, right := range curve {
		if utilization > right.Utilization {
			left = right
			continue
		}
		if right == left {
			break
		}
		return left.Score + (right.Score-left.Score)*(utilization-left.Utilization)/(right.Utilization-left.Utilization)
	}
	return left.Score
}
