package statefulset

import (
	"slices"

	"github.com/muster-k8s/muster/internal/controller/history"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// maxChanges is how many pods one decision creates, and how many it deletes.
const maxChanges = 500

// converge fills the range, then empties what is outside it, then updates. An
// OrderedReady set takes one step at a time, and only while all before it is well.
func (s *set) converge(d *effect.Decision) {
	if repairs := s.repairs(d); len(repairs) > 0 {
		d.Then(repairs...)
		return
	}
	if s.ordered() {
		if unwanted := s.failedCanaries(); len(unwanted) > 0 {
			s.deleteAll(d, unwanted)
		} else if !s.fillInOrder(d) && !s.shrinkInOrder(d) {
			s.deleteAll(d, s.outdated())
		}
		return
	}
	doomed := slices.DeleteFunc(slices.Clone(s.wanted), func(pod member) bool { return !s.beyondHope(pod) })
	leaving := slices.DeleteFunc(slices.Clone(s.surplus), func(pod member) bool { return pod.Deletion != nil })
	slices.Reverse(leaving)
	s.deleteAll(d, slices.Concat(doomed, leaving, s.outdated()))
	vacant, pending := s.vacancies(maxChanges), 0
	for _, pod := range s.wanted {
		pending += int(workload.One(pod.Pending()))
	}
	s.createAll(d, vacant[:workload.Room(d, s.StatefulSet, s.gates, len(vacant), pending)])
}

func waitingFor(pod member) effect.Reason {
	if pod.Deletion != nil {
		return effect.Reason{Code: effect.PodsTerminating, On: pod.Ref()}
	}
	return effect.Reason{Code: effect.PodsUnavailable, On: pod.Ref()}
}

// vacancies returns the lowest ordinals that have no pod, up to a limit.
func (s *set) vacancies(limit int) []int {
	var vacant []int
	taken := s.wanted
	for ordinal := s.first; ordinal < s.end && len(vacant) < limit; ordinal++ {
		if len(taken) > 0 && taken[0].ordinal == ordinal {
			taken = taken[1:]
		} else {
			vacant = append(vacant, ordinal)
		}
	}
	return vacant
}

// fillInOrder tends the lowest ordinal without a healthy pod, and reports whether there is one.
func (s *set) fillInOrder(d *effect.Decision) bool {
	vacant := s.vacancies(1)
	for _, pod := range s.wanted {
		switch {
		case len(vacant) > 0 && vacant[0] < pod.ordinal, s.healthy(pod):
			continue
		case s.beyondHope(pod):
			s.deleteAll(d, []member{pod})
		default:
			d.Waiting = waitingFor(pod)
		}
		return true
	}
	s.createAll(d, vacant)
	return len(vacant) > 0
}

// shrinkInOrder tends the highest surplus pod, and reports whether there is one.
func (s *set) shrinkInOrder(d *effect.Decision) bool {
	if len(s.surplus) == 0 {
		return false
	}
	last := s.surplus[len(s.surplus)-1]
	// An unhealthy pod goes only if it is the one such: with more, the trouble may lie below it.
	lowestUnhealthy := slices.IndexFunc(s.surplus, func(pod member) bool { return !s.healthy(pod) })
	switch {
	case last.Deletion != nil:
		d.Waiting = waitingFor(last)
	case !s.healthy(last) && lowestUnhealthy < len(s.surplus)-1:
		d.Waiting = waitingFor(s.surplus[lowestUnhealthy])
	default:
		s.deleteAll(d, []member{last})
	}
	return true
}

// beyondHope reports whether a pod is to be replaced, whatever else is going on.
func (s *set) beyondHope(pod member) bool {
	switch {
	case pod.Deletion != nil:
		return false
	case pod.Finished():
		return true
	case s.due(pod) && !s.ordered():
		return !s.healthy(pod)
	}
	superseded := s.due(pod) || s.rolls() && !s.isLatest(pod) && history.RevisionOf(pod.Pod) != s.current.PodLabel
	return superseded && !pod.Ready && (s.gates.ReplaceSupersededPod || s.steps != nil)
}

// outdated returns the healthy pods that the update may take down now: superseded
// canaries, and then the highest.
func (s *set) outdated() []member {
	if !s.rolls() {
		return nil
	}
	healthy := slices.DeleteFunc(slices.Clone(s.wanted), func(pod member) bool { return !s.healthy(pod) })
	floor, _ := Adapter{}.Bounds(s.StatefulSet)
	budget := len(healthy) - floor
	due := slices.DeleteFunc(healthy, func(pod member) bool { return !s.due(pod) })
	slices.Reverse(due)
	slices.SortStableFunc(due, func(a, b member) int { return int(workload.One(s.isSuperseded(b)) - workload.One(s.isSuperseded(a))) })
	return due[:min(max(budget, 0), len(due))]
}

// deleteAll deletes pods, once the claims that are to go with them are theirs.
func (s *set) deleteAll(d *effect.Decision, pods []member) {
	var handovers, deletes []effect.Write
	for _, pod := range pods[:min(len(pods), maxChanges)] {
		handovers = append(handovers, s.handOverClaims(d, pod)...)
		deletes = append(deletes, s.reporting(effect.Delete(pod.Pod), "Delete", pod.Name))
	}
	d.Then(handovers...)
	d.SlowStart(deletes)
}

// createAll creates pods in batches of 1, 2, 4 and so on, each after its claims.
func (s *set) createAll(d *effect.Decision, ordinals []int) {
	var claims, pods []effect.Write
	batch := 1
	for i, ordinal := range ordinals {
		missing, obstacle := s.claimsFor(ordinal)
		if other := s.view.Pods.Get(s.Namespace, s.podName(ordinal)); other != nil {
			obstacle = effect.Reason{Code: effect.NameTaken, On: other.Ref()}
		}
		if obstacle.Code != "" {
			d.Waiting = obstacle
			s.warnOf(d, obstacle, ordinal)
		} else {
			claims = append(claims, missing...)
			pods = append(pods, s.reporting(effect.Create(s.newPod(ordinal)), "Create", s.podName(ordinal)))
		}
		if len(pods) == batch || i == len(ordinals)-1 {
			d.Then(claims...)
			d.Then(pods...)
			claims, pods, batch = nil, nil, 2*batch
		}
	}
}

// warnOf leaves an event, since nothing else would show why a pod is missing.
func (s *set) warnOf(d *effect.Decision, obstacle effect.Reason, ordinal int) {
	why := "pvc " + obstacle.On.Name + " is being deleted"
	if obstacle.On.Kind == cluster.KindPod {
		why = "a pod of that name exists, and is not this set's"
	}
	_, failure := s.events("Create", s.podName(ordinal))
	failure.Message += why
	d.Events = append(d.Events, failure)
}
