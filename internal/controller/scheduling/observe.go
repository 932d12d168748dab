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
func (s *Scheduler) Observe(change cluster.Change, queue *effect.Queue) {
	switch change.Kind {
	case cluster.KindPod:
		old, pod := cluster.Versions[*cluster.Pod](change)
		s.unschedulable.requeueFor(s.observeAssignedPod(change.Ref(), old, pod, queue), queue)
		s.observePendingPod(change.Ref(), old, pod, queue)
	case cluster.KindNode:
		if s.observeNode(cluster.Versions[*corev1.Node](change)) {
			s.unschedulable.requeueFor(NodeChanged, queue)
		}
	case cluster.KindReplicaSet, cluster.KindReplicationController, cluster.KindStatefulSet:
		// Plugins read only their selectors, and their statuses change all the time.
		if change.Old == nil || change.New == nil {
			s.unschedulable.requeueFor(ObjectChanged, queue)
		}
	case cluster.KindDisruptionBudget: // it bears on whom to preempt, never on whether to
	default:
		s.unschedulable.requeueFor(ObjectChanged, queue)
		awaited := change.Ref()
		if pv, ok := change.Latest().(*corev1.PersistentVolume); ok && pv.Spec.ClaimRef != nil {
			awaited = cluster.Ref{Kind: cluster.KindClaim, Namespace: pv.Spec.ClaimRef.Namespace, Name: pv.Spec.ClaimRef.Name}
		}
		s.enqueueAwaiting(awaited, queue)
	}
}

func occupies(pod *cluster.Pod) bool { return pod != nil && pod.NodeName != "" && !pod.Finished() }

// observeAssignedPod moves the pod on and off its node.
func (s *Scheduler) observeAssignedPod(key cluster.Ref, old, pod *cluster.Pod, queue *effect.Queue) Events {
	var before assumedPod
	if assumed, found := s.assumed[key]; found {
		if s.needsNode(pod) {
			return 0
		}
		s.forget(assumed, pod != nil && pod.NodeName == assumed.node, queue)
		before = assumed
	} else if occupies(old) {
		before = assumedPod{pod: old, node: old.NodeName}
	}
	if before.pod != nil && occupies(pod) && before.node == pod.NodeName && residentOf(before.pod) == residentOf(pod) {
		return 0
	}
	var events Events
	if before.pod != nil {
		s.placer.removePod(before.node, before.pod)
		events |= PodLeft
	}
	if occupies(pod) {
		s.placer.addPod(pod.NodeName, pod)
		events |= PodArrived
	}
	return events
}

// needsNode reports whether the pod is this scheduler's to place.
func (s *Scheduler) needsNode(pod *cluster.Pod) bool {
	return pod != nil && pod.NodeName == "" && pod.Active() && s.placer.profileFor(pod) != nil
}

func (s *Scheduler) observePendingPod(key cluster.Ref, old, pod *cluster.Pod, queue *effect.Queue) {
	same := s.needsNode(old) && s.needsNode(pod) && old.Shape == pod.Shape && old.PinnedTo == pod.PinnedTo
	switch _, assumed := s.assumed[key]; {
	case s.needsNode(pod) && !assumed && (!same || old.NominatedNode != pod.NominatedNode):
		s.nominate(pod, pod.NominatedNode, queue)
	case s.needsNode(old) && !s.needsNode(pod):
		s.nominate(old, "", queue)
	}
	if same {
		return
	}
	s.unschedulable.remove(key, queue)
	delete(s.bindBackoffs, key)
	if s.needsNode(pod) {
		*queue = append(*queue, effect.QueueItem{Key: key, Priority: pod.Shape.Priority()})
	}
}

// observeNode reports whether the change could let a pod fit.
func (s *Scheduler) observeNode(old, node *corev1.Node) bool {
	p := s.placer
	if old != nil && node != nil && sameForScheduling(old, node) && sameImages(old, node) {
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
		s.addExistingPods(node.Name)
	default:
		p.nodes.update(node)
		return !sameForScheduling(old, node)
	}
	return true
}

// addExistingPods puts on a new node the pods that were heard of before it.
func (s *Scheduler) addExistingPods(node string) {
	for _, pod := range s.view.PodsOn(node) {
		if occupies(pod) {
			s.placer.addPod(node, pod)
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
		s.placer.addPod(node, pod)
	}
}

func sameForScheduling(a, b *corev1.Node) bool {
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
