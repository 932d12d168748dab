package statefulset

import (
	"slices"

	"github.com/muster-k8s/muster/internal/controller/history"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// maxPodChanges is how many pods one decision creates, and how many it deletes.
const maxPodChanges = 500

// reconcilePods fills the range, then empties what is outside it, then updates. An
// OrderedReady set takes one step at a time, and only while all before it is well.
func (s *reconciler) reconcilePods(d *effect.Decision) {
	if repairs := s.repairIdentityAndClaims(d); len(repairs) > 0 {
		d.Then(repairs...)
		return
	}
	if s.isOrderedReady() {
		if unwanted := s.failedCanaries(); len(unwanted) > 0 {
			s.deletePods(d, unwanted)
		} else if !s.scaleUpInOrder(d) && !s.scaleDownInOrder(d) {
			s.deletePods(d, s.podsToUpdate())
		}
		return
	}
	doomed := slices.DeleteFunc(slices.Clone(s.replicas), func(pod ordinalPod) bool { return !s.mustReplace(pod) })
	leaving := slices.DeleteFunc(slices.Clone(s.condemned), func(pod ordinalPod) bool { return pod.Deletion != nil })
	slices.Reverse(leaving)
	s.deletePods(d, slices.Concat(doomed, leaving, s.podsToUpdate()))
	vacant, pending := s.missingOrdinals(maxPodChanges), 0
	for _, pod := range s.replicas {
		pending += int(workload.One(pod.Pending()))
	}
	s.createPods(d, vacant[:workload.Room(d, s.StatefulSet, s.gates, len(vacant), pending)])
}

func waitingFor(pod ordinalPod) effect.Reason {
	if pod.Deletion != nil {
		return effect.Reason{Code: effect.PodsTerminating, On: pod.Ref()}
	}
	return effect.Reason{Code: effect.PodsUnavailable, On: pod.Ref()}
}

// missingOrdinals returns the lowest ordinals that have no pod, up to a limit.
func (s *reconciler) missingOrdinals(limit int) []int {
	var vacant []int
	taken := s.replicas
	for ordinal := s.startOrdinal; ordinal < s.endOrdinal && len(vacant) < limit; ordinal++ {
		if len(taken) > 0 && taken[0].ordinal == ordinal {
			taken = taken[1:]
		} else {
			vacant = append(vacant, ordinal)
		}
	}
	return vacant
}

// scaleUpInOrder tends the lowest ordinal without a healthy pod, and reports whether there is one.
func (s *reconciler) scaleUpInOrder(d *effect.Decision) bool {
	vacant := s.missingOrdinals(1)
	for _, pod := range s.replicas {
		switch {
		case len(vacant) > 0 && vacant[0] < pod.ordinal, s.isHealthy(pod):
			continue
		case s.mustReplace(pod):
			s.deletePods(d, []ordinalPod{pod})
		default:
			d.Waiting = waitingFor(pod)
		}
		return true
	}
	s.createPods(d, vacant)
	return len(vacant) > 0
}

// scaleDownInOrder tends the highest surplus pod, and reports whether there is one.
func (s *reconciler) scaleDownInOrder(d *effect.Decision) bool {
	if len(s.condemned) == 0 {
		return false
	}
	last := s.condemned[len(s.condemned)-1]
	// An unhealthy pod goes only if it is the one such: with more, the trouble may lie below it.
	lowestUnhealthy := slices.IndexFunc(s.condemned, func(pod ordinalPod) bool { return !s.isHealthy(pod) })
	switch {
	case last.Deletion != nil:
		d.Waiting = waitingFor(last)
	case !s.isHealthy(last) && lowestUnhealthy < len(s.condemned)-1:
		d.Waiting = waitingFor(s.condemned[lowestUnhealthy])
	default:
		s.deletePods(d, []ordinalPod{last})
	}
	return true
}

// mustReplace reports whether a pod is to be replaced, whatever else is going on.
func (s *reconciler) mustReplace(pod ordinalPod) bool {
	switch {
	case pod.Deletion != nil:
		return false
	case pod.Finished():
		return true
	case s.needsUpdate(pod) && !s.isOrderedReady():
		return !s.isHealthy(pod)
	}
	superseded := s.needsUpdate(pod) || s.usesRollingUpdate() && !s.isLatest(pod) && history.RevisionOf(pod.Pod) != s.current.PodLabel
	return superseded && !pod.Ready && (s.gates.ReplaceSupersededPod || s.steps != nil)
}

// podsToUpdate returns the healthy pods that the update may take down now: superseded
// canaries, and then the highest.
func (s *reconciler) podsToUpdate() []ordinalPod {
	if !s.usesRollingUpdate() {
		return nil
	}
	healthy := slices.DeleteFunc(slices.Clone(s.replicas), func(pod ordinalPod) bool { return !s.isHealthy(pod) })
	floor, _ := Adapter{}.Bounds(s.StatefulSet)
	budget := len(healthy) - floor
	due := slices.DeleteFunc(healthy, func(pod ordinalPod) bool { return !s.needsUpdate(pod) })
	slices.Reverse(due)
	slices.SortStableFunc(due, func(a, b ordinalPod) int {
		return int(workload.One(s.isSupersededCanary(b)) - workload.One(s.isSupersededCanary(a)))
	})
	return due[:min(max(budget, 0), len(due))]
}

// deletePods deletes pods, once the claims that are to go with them are theirs.
func (s *reconciler) deletePods(d *effect.Decision, pods []ordinalPod) {
	var handovers, deletes []effect.Write
	for _, pod := range pods[:min(len(pods), maxPodChanges)] {
		handovers = append(handovers, s.transferClaimsToPod(d, pod)...)
		deletes = append(deletes, s.withPodEvents(effect.Delete(pod.Pod), "Delete", pod.Name))
	}
	d.Then(handovers...)
	d.SlowStart(deletes)
}

// createPods creates pods in batches of 1, 2, 4 and so on, each after its claims.
func (s *reconciler) createPods(d *effect.Decision, ordinals []int) {
	var claims, pods []effect.Write
	batch := 1
	for i, ordinal := range ordinals {
		missing, obstacle := s.missingClaims(ordinal)
		if other := s.view.Pods.Get(s.Namespace, s.podName(ordinal)); other != nil {
			obstacle = effect.Reason{Code: effect.NameTaken, On: other.Ref()}
		}
		if obstacle.Code != "" {
			d.Waiting = obstacle
			s.warnCreateBlocked(d, obstacle, ordinal)
		} else {
			claims = append(claims, missing...)
			pods = append(pods, s.withPodEvents(effect.Create(s.newPod(ordinal)), "Create", s.podName(ordinal)))
		}
		if len(pods) == batch || i == len(ordinals)-1 {
			d.Then(claims...)
			d.Then(pods...)
			claims, pods, batch = nil, nil, 2*batch
		}
	}
}

// warnCreateBlocked leaves an event, since nothing else would show why a pod is missing.
func (s *reconciler) warnCreateBlocked(d *effect.Decision, obstacle effect.Reason, ordinal int) {
	why := "pvc " + obstacle.On.Name + " is being deleted"
	if obstacle.On.Kind == cluster.KindPod {
		why = "a pod of that name exists, and is not this set's"
	}
	_, failure := s.podEvents("Create", s.podName(ordinal))
	failure.Message += why
	d.Events = append(d.Events, failure)
}
