package why

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/scheduler"
)

// shortage is something that a node has too little of.
type shortage struct {
	resource               corev1.ResourceName
	needed, free, capacity int64
}

// amount spells a quantity of the resource, rounded down to what reads well.
func (s shortage) amount(value int64) string {
	switch s.resource {
	case corev1.ResourceCPU:
		return resource.NewMilliQuantity(value, resource.DecimalSI).String()
	case corev1.ResourceMemory, corev1.ResourceEphemeralStorage:
		if value > 1<<20 {
			value &^= 1<<20 - 1
		}
		return resource.NewQuantity(value, resource.BinarySI).String()
	default:
		return fmt.Sprint(value)
	}
}

// named is amount with the resource's name.
func (s shortage) named(value int64) string {
	switch s.resource {
	case corev1.ResourceCPU:
		return s.amount(value) + " CPU"
	case corev1.ResourceMemory, corev1.ResourceEphemeralStorage:
		return s.amount(value) + " of " + string(s.resource)
	default:
		return s.amount(value) + " " + string(s.resource)
	}
}

func (s shortage) String() string {
	if s.resource == corev1.ResourcePods {
		return fmt.Sprintf("is at its limit of %d pods", s.capacity)
	}
	if s.capacity == 0 {
		return "has no " + string(s.resource)
	}
	return fmt.Sprintf("lacks %s, with %s free of %s", s.named(s.needed-s.free), s.amount(s.free), s.amount(s.capacity))
}

// tight is a node, and what it lacks for a pod.
type tight struct {
	name      string
	shortages []shortage
	// distance sums the shortages, each as a share of what is needed.
	distance float64
}

func measure(pod *scheduler.Shape, node *scheduler.Node) tight {
	t := tight{name: node.Object.Name}
	consider := func(name corev1.ResourceName, needed, capacity, used int64) {
		if free := max(capacity-used, 0); needed > free {
			t.shortages = append(t.shortages, shortage{name, needed, free, capacity})
			t.distance += float64(needed-free) / float64(needed)
		}
	}
	consider(corev1.ResourceCPU, pod.Requests.MilliCPU, node.Allocatable.MilliCPU, node.Requested.MilliCPU)
	consider(corev1.ResourceMemory, pod.Requests.Memory, node.Allocatable.Memory, node.Requested.Memory)
	consider(corev1.ResourceEphemeralStorage, pod.Requests.EphemeralStorage, node.Allocatable.EphemeralStorage, node.Requested.EphemeralStorage)
	for _, scalar := range pod.Requests.Scalars {
		consider(scalar.Name, scalar.Amount, node.Allocatable.Of(scalar.Name), node.Requested.Of(scalar.Name))
	}
	consider(corev1.ResourcePods, 1, int64(node.MaxPods), int64(len(node.Pods)))
	return t
}

// room names the nodes that come nearest to having room, and by how much they miss.
func room(pod *cluster.Pod, c crowd) *Finding {
	nearest := make([]tight, len(c.nodes))
	for i, node := range c.nodes {
		nearest[i] = measure(pod.Shape, node)
	}
	slices.SortFunc(nearest, func(a, b tight) int { return cmp.Or(cmp.Compare(a.distance, b.distance), cmp.Compare(a.name, b.name)) })

	best := nearest[0]
	var needs, lowered []string
	grow := addNode
	for _, s := range best.shortages {
		if s.resource != corev1.ResourcePods {
			needs = append(needs, s.named(s.needed))
		}
		if s.free > 0 {
			lowered = append(lowered, fmt.Sprintf("its %s request to %s", s.resource, s.amount(s.free)))
		}
		if s.needed > s.capacity {
			grow = "add a node with more " + string(s.resource)
		}
	}
	f := stuck(NoRoom, c.say("has", "have")+" too little room", grow)
	if len(needs) > 0 {
		f.Text += " for the " + strings.Join(needs, " and ") + " that it requests"
	}
	if pod.PinnedTo != "" {
		f.mends = []string{"give it a priorityClassName, so that it preempts other pods there"}
	}
	if len(lowered) == len(best.shortages) {
		f.mends = append(f.mends, "lower "+strings.Join(lowered, " and "))
	}
	for _, node := range nearest[:min(len(nearest), maxCauses)] {
		texts := make([]string, len(node.shortages))
		for i, s := range node.shortages {
			texts[i] = s.String()
		}
		f.Notes = append(f.Notes, node.name+" "+strings.Join(texts, ", and "))
	}
	return f
}
