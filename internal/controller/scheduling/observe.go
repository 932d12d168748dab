package scheduling

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// Observe implements controller.Controller.
func (s *Scheduler) Observe(change cluster.Change, marks *effect.Queue) {
	switch change.Kind {
	case cluster.KindPod:
		old, pod := cluster.Versions[*cluster.Pod](change)
		s.waiting.wake(s.observeOccupancy(change.Ref(), old, pod, marks), marks)
		s.observeDemand(change.Ref(), old, pod, marks)
	case cluster.KindNode:
		if s.observeNode(cluster.Versions[*corev1.Node](change)) {
			s.waiting.wake(NodeChanged, marks)
		}
	case cluster.KindReplicaSet, cluster.KindReplicationController, cluster.KindStatefulSet:
		// Plugins read only their selectors, and their statuses change all the time.
		if change.Old == nil || change.New == nil {
			s.waiting.wake(ObjectChanged, marks)
		}
	case cluster.KindDisruptionBudget: // it bears on whom to preempt, never on whether to
	default:
		s.waiting.wake(ObjectChanged, marks)
		awaited := change.Ref()
		if pv, ok := change.Latest().(*corev1.PersistentVolume); ok && pv.Spec.ClaimRef != nil {
			awaited = cluster.Ref{Kind: cluster.KindClaim, Namespace: pv.Spec.ClaimRef.Namespace, Name: pv.Spec.ClaimRef.Name}
		}
		s.markAwaiting(awaited, marks)
	}
}

func occupies(pod *cluster.Pod) bool { return pod != nil && pod.NodeName != "" && !pod.Finished() }

// observeOccupancy moves the pod on and off its node.
func (s *Scheduler) observeOccupancy(key cluster.Ref, old, pod *cluster.Pod, marks *effect.Queue) Events {
	var before assumption
	if assumed, found := s.assumed[key]; found {
		if s.needsNode(pod) {
			return 0
		}
		s.forget(assumed, pod != nil && pod.NodeName == assumed.node, marks)
		before = assumed
	} else if occupies(old) {
		before = assumption{pod: old, node: old.NodeName}
	}
	if before.pod != nil && occupies(pod) && before.node == pod.NodeName && residentOf(before.pod) == residentOf(pod) {
		return 0
	}
	var events Events
	if before.pod != nil {
		s.placer.vacate(before.node, before.pod)
		events |= PodLeft
	}
	if occupies(pod) {
		s.placer.occupy(pod.NodeName, pod)
		events |= PodArrived
	}
	return events
}

// needsNode reports whether the pod is this scheduler's to place.
func (s *Scheduler) needsNode(pod *cluster.Pod) bool {
	return pod != nil && pod.NodeName == "" && pod.Active() && s.placer.profileFor(pod) != nil
}

func (s *Scheduler) observeDemand(key cluster.Ref, old, pod *cluster.Pod, marks *effect.Queue) {
	same := s.needsNode(old) && s.needsNode(pod) && old.Shape == pod.Shape && old.PinnedTo == pod.PinnedTo
	switch _, assumed := s.assumed[key]; {
	case s.needsNode(pod) && !assumed && (!same || old.NominatedNode != pod.NominatedNode):
		s.nominate(pod, pod.NominatedNode, marks)
	case s.needsNode(old) && !s.needsNode(pod):
		s.nominate(old, "", marks)
	}
	if same {
		return
	}
	s.waiting.leave(key, marks)
	delete(s.setbacks, key)
	if s.needsNode(pod) {
		*marks = append(*marks, effect.QueueItem{Key: key, Priority: pod.Shape.Priority()})
	}
}

// observeNode reports whether the change could let a pod fit.
func (s *Scheduler) observeNode(old, node *corev1.Node) bool {
	p := s.placer
	if old != nil && node != nil && sameForPlacement(old, node) && sameImages(old, node) {
		p.nodes.get(node.Name).Object = node // a heartbeat
		return false
	}
	for _, observer := range p.nodeObservers {
		observer.ObserveNode(old, node)
	}
	switch {
	case node == nil:
		for _, resident := range p.nodes.get(old.Name).Pods {
			p.observeResident(resident.Shape, -1)
		}
		p.nodes.remove(old.Name)
	case old == nil:
		p.nodes.add(node)
		s.populate(node.Name)
	default:
		p.nodes.update(node)
		return !sameForPlacement(old, node)
	}
	return true
}

// populate puts on a new node the pods that were heard of before it.
func (s *Scheduler) populate(node string) {
	for _, pod := range s.view.PodsOn(node) {
		if occupies(pod) {
			s.placer.occupy(node, pod)
		}
	}
	var assumed []*cluster.Pod
	for _, a := range s.assumed {
		if a.node == node {
			assumed = append(assumed, a.pod)
		}
	}
	slices.SortFunc(assumed, cluster.ByName)
	for _, pod := range assumed {
		s.placer.occupy(node, pod)
	}
}

func sameForPlacement(a, b *corev1.Node) bool {
	return a.Spec.Unschedulable == b.Spec.Unschedulable &&
		maps.Equal(a.Labels, b.Labels) && maps.Equal(a.Annotations, b.Annotations) &&
		cluster.SameTaints(a.Spec.Taints, b.Spec.Taints) &&
		maps.EqualFunc(a.Status.Allocatable, b.Status.Allocatable, resource.Quantity.Equal) &&
		slices.Equal(a.Status.DeclaredFeatures, b.Status.DeclaredFeatures) &&
		slices.EqualFunc(a.Status.Conditions, b.Status.Conditions, func(x, y corev1.NodeCondition) bool {
			return x.Type == y.Type && x.Status == y.Status
		})
}

func sameImages(a, b *corev1.Node) bool {
	return slices.EqualFunc(a.Status.Images, b.Status.Images, func(x, y corev1.ContainerImage) bool {
		return x.SizeBytes == y.SizeBytes && slices.Equal(x.Names, y.Names)
	})
}
