package scheduling

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/scheduler"
)

// FilterFailure is one plugin's objection.
type FilterFailure struct {
	Plugin  string
	Reasons []string
}

// RejectedNode is a node, and every objection to a pod's going there.
type RejectedNode struct {
	*scheduler.Node
	Obstacles []FilterFailure
}

// afresh prepares the filters for a pod, using nothing that was kept from others.
func (s *Scheduler) afresh(pod *cluster.Pod, withScorers bool) attempt {
	profile := s.placer.profileFor(pod)
	return attempt{s.placer, &entry{evaluation: evaluate(profile.Profile, wholeShape(pod), s.placer.nodes, withScorers)}, pod, profile}
}

// Serves reports whether the scheduler has a profile for pods with that schedulerName.
func (s *Scheduler) Serves(name string) bool {
	return s.placer.profiles[cmp.Or(name, corev1.DefaultSchedulerName)] != nil
}

// FilterFailures asks every filter about every node that a pod it Serves could be meant for,
// where placing stops at the first objection. If one rules out all nodes at once, that is returned alone.
func (s *Scheduler) FilterFailures(pod *cluster.Pod) (nodes []RejectedNode, everywhere *FilterFailure) {
	a := s.afresh(pod, false)
	if plugin := a.refusal(); plugin >= 0 {
		return nil, &FilterFailure{a.profile.Filters[plugin].Name(), a.refusals[plugin].Reasons}
	}
	candidates := a.candidates()
	for i := range candidates {
		node := RejectedNode{Node: &candidates[i]}
		for plugin, filter := range a.filters {
			if filter == nil {
				continue
			}
			if rejection := filter.Filter(node.Node); rejection != nil {
				node.Obstacles = append(node.Obstacles, FilterFailure{a.profile.Filters[plugin].Name(), rejection.Reasons})
			}
		}
		nodes = append(nodes, node)
	}
	return nodes, nil
}

// FitsInPlaceOf reports whether a pod could take the node of one of the others, were that gone.
func (s *Scheduler) FitsInPlaceOf(pod *cluster.Pod, others []*cluster.Pod) bool {
	a := s.afresh(pod, false)
	for _, other := range others {
		node := a.nodes.get(other.NodeName)
		if node == nil || a.refusal() >= 0 {
			continue
		}
		emptier := node.Clone()
		emptier.Remove(other.GetNamespace(), other.Name)
		a.track(emptier)
		_, rejection := a.firstRejection(emptier)
		if a.track(node); rejection == nil {
			return true
		}
	}
	return false
}
