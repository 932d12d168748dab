package replicaset

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// pickKeepingSpread implements the SpreadAwareScaleDown gate. It picks count of the ranked pods, one at a time,
// because each pick changes how many of the related pods are left in its topology domains.
//
// Each pick considers only the pods that tie for first place by health and deletion cost. Among those, it takes
// the pod whose domains have the most pods, and the order of ranked breaks any remaining tie.
func pickKeepingSpread(view *cluster.View, ranked, related []*cluster.Pod, count int, byHealthAndCost podOrder) []*cluster.Pod {
	domains := newDomainCounts(view, topologyKeys(ranked[0].Spec()))
	for _, pod := range related {
		domains.countersFor(pod).add(1)
	}
	type candidate struct {
		pod      *cluster.Pod
		counters domainCounters
	}
	candidates := make([]candidate, len(ranked))
	for i, pod := range ranked {
		candidates[i] = candidate{pod: pod, counters: domains.countersFor(pod)}
	}

	picked := make([]*cluster.Pod, 0, count)
	for len(picked) < count {
		best := 0
		for i := 1; i < len(candidates) && byHealthAndCost(candidates[i].pod, candidates[0].pod) == 0; i++ {
			if candidates[i].counters.exceeds(candidates[best].counters) {
				best = i
			}
		}
		candidates[best].counters.add(-1)
		picked = append(picked, candidates[best].pod)
		candidates = slices.Delete(candidates, best, best+1)
	}
	return picked
}

// topologyKeys returns the node labels that a pod is spread over, most important first: those of its
// DoNotSchedule topologySpreadConstraints, those of its ScheduleAnyway ones, and then the scheduler's defaults
// of zone and hostname.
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

// domainCounts counts the pods in each domain of each topology key. The nodes that lack a key's
// label form one domain.
type domainCounts struct {
	view *cluster.View
	keys []string
	// counts has one map for each of the keys, from the label's value to the domain's counter.
	counts []map[string]*int
}

func newDomainCounts(view *cluster.View, keys []string) domainCounts {
	domains := domainCounts{view: view, keys: keys}
	for range keys {
		domains.counts = append(domains.counts, map[string]*int{})
	}
	return domains
}

// countersFor returns the counters of the domains that the pod's node is in.
func (c domainCounts) countersFor(pod *cluster.Pod) domainCounters {
	node := c.view.Node(pod.NodeName)
	counters := make(domainCounters, len(c.keys))
	for i, key := range c.keys {
		var domain string
		if node != nil {
			domain = node.Labels[key]
		}
		if c.counts[i][domain] == nil {
			c.counts[i][domain] = new(int)
		}
		counters[i] = c.counts[i][domain]
	}
	return counters
}

// domainCounters points to the counters of one pod's domains, in the order of the topology keys. All the pods
// of a domain share its counter.
type domainCounters []*int

func (c domainCounters) add(delta int) {
	for _, counter := range c {
		*counter += delta
	}
}

// exceeds reports whether c has the higher count for the first topology key on which the two differ.
func (c domainCounters) exceeds(other domainCounters) bool {
	return slices.CompareFunc(c, other, func(a, b *int) int { return *a - *b }) > 0
}
