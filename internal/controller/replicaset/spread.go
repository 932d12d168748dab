package replicaset

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// pickKeepingSpread picks victims one at a time: of the ranked pods that are worth least,
// the one in the most crowded domains, and among those the first.
func pickKeepingSpread(view *cluster.View, ranked, family []*cluster.Pod, count int, byWorth func(a, b *cluster.Pod) int) []*cluster.Pod {
	crowds := newDomainCounts(view, topologyKeys(ranked[0].Spec()))
	for _, pod := range family {
		for _, crowd := range crowds.countersFor(pod) {
			*crowd++
		}
	}
	type candidate struct {
		pod    *cluster.Pod
		crowds []*int
	}
	candidates := make([]candidate, len(ranked))
	for i, pod := range ranked {
		candidates[i] = candidate{pod, crowds.countersFor(pod)}
	}
	victims := make([]*cluster.Pod, 0, count)
	for len(victims) < count {
		best := 0
		for i := 1; i < len(candidates) && byWorth(candidates[i].pod, candidates[0].pod) == 0; i++ {
			if slices.CompareFunc(candidates[i].crowds, candidates[best].crowds, func(a, b *int) int { return *a - *b }) > 0 {
				best = i
			}
		}
		for _, crowd := range candidates[best].crowds {
			*crowd--
		}
		victims = append(victims, candidates[best].pod)
		candidates = slices.Delete(candidates, best, best+1)
	}
	return victims
}

// topologyKeys are the node labels over which a pod spreads, the weightiest first:
// its required constraints, its preferred ones, and then what the scheduler does by default.
func topologyKeys(spec *corev1.PodSpec) []string {
	var required, preferred []string
	for _, constraint := range spec.TopologySpreadConstraints {
		if constraint.WhenUnsatisfiable == corev1.DoNotSchedule {
			required = append(required, constraint.TopologyKey)
		} else {
			preferred = append(preferred, constraint.TopologyKey)
		}
	}
	return slices.Concat(required, preferred, []string{corev1.LabelTopologyZone, corev1.LabelHostname})
}

// domainCounts counts pods in each domain of each label. Nodes without a label form one domain.
type domainCounts struct {
	view   *cluster.View
	keys   []string
	counts []map[string]*int
}

func newDomainCounts(view *cluster.View, labels []string) domainCounts {
	c := domainCounts{view: view, keys: labels}
	for range labels {
		c.counts = append(c.counts, map[string]*int{})
	}
	return c
}

// countersFor returns the counters of the pod's domains, one for each label.
func (c domainCounts) countersFor(pod *cluster.Pod) []*int {
	node := c.view.Node(pod.NodeName)
	counters := make([]*int, len(c.keys))
	for i, label := range c.keys {
		var domain string
		if node != nil {
			domain = node.Labels[label]
		}
		if c.counts[i][domain] == nil {
			c.counts[i][domain] = new(int)
		}
		counters[i] = c.counts[i][domain]
	}
	return counters
}
