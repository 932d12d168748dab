package soak

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/testing/transcript"
)

func isReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue })
}

func isFailed(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodFailed }

func isServing(pod *corev1.Pod) bool {
	return pod != nil && pod.DeletionTimestamp == nil && !isFailed(pod) && isReady(pod)
}

func ordinalOf(name string) int {
	ordinal, _ := strconv.Atoi(name[strings.LastIndexByte(name, '-')+1:])
	return ordinal
}

func (c *checker) workloadOf(pod *corev1.Pod) *transcript.Workload {
	top := c.rootOwner(pod)
	for _, w := range transcript.Workloads(c.Sim.API) {
		if top != nil && w.Object.GetUID() == top.GetUID() {
			w.Pods = slices.DeleteFunc(w.Pods, func(pod *corev1.Pod) bool { return pod.Labels["app"] != top.GetName() }) // about to be let go
			return w
		}
	}
	return nil
}

func (c *checker) observePod(sent *transcript.EngineWrite, old, pod *corev1.Pod, gone bool) {
	if sent != nil && sent.Verb == effect.VerbBind {
		c.checkBinding(pod)
	}
	if sent != nil && sent.Verb == effect.VerbDelete && sent.Controller != registry.SimNodes && gone && pod.Spec.NodeName != "" && !isFailed(pod) {
		violate("an ordinal never has two pods", "%s removed %s, which may still be running", sent.Controller, pod.Name)
	}
	l := c.boundsOf(cmp.Or(old, pod))
	if l == nil {
		return
	}
	switch own := sent != nil && registry.ControllerFor(sent.Key.Kind) == sent.Controller; {
	case old == nil && own:
		c.checkPodCreation(l, pod)
	case !isServing(old) || isServing(pod) && !gone && ownerName(old) == ownerName(pod) && labels.Equals(old.Labels, pod.Labels):
	case own && sent.Verb == effect.VerbDelete && (sent.Controller != registry.DaemonSet || !c.changedNodes[pod.Spec.NodeName]):
		c.checkPodDeletion(l, old)
	default:
		l.lostPods++
	}
}

func (c *checker) checkPodCreation(l *workloadBounds, pod *corev1.Pod) {
	w := c.workloadOf(pod)
	if w == nil || l.ownershipChanged {
		return
	}
	image, now := pod.Spec.Containers[0].Image, c.Sim.Now()
	ceiling, spare := l.maxPods, 0
	if _, daemon := w.Object.(*appsv1.DaemonSet); daemon {
		// A node that is tainted keeps its pod and is not counted, and one whose pod is not available gets another at once.
		all := w.Count("", now)
		spare = len(c.changedNodes) + c.taintedNodes()
		if l.surge > 0 {
			ceiling += all.Active - all.Available - 1 + spare
		}
		c.checkDaemonNode(l, w, pod)
	}
	if _, ordinals := w.Object.(*appsv1.StatefulSet); ordinals {
		if ordinalOf(pod.Name) >= ceiling {
			violate("the surge is kept to", "%s is made, of at most %d", pod.Name, ceiling)
		}
	} else if count := w.Count("", now); count.Active > ceiling {
		violate("the surge is kept to", "%s makes %d pods, and at most %d are allowed", pod.Name, count.Active, ceiling)
	}
	if r := l.releases[image]; r != nil && w.Count(image, now).Active > r.allowed+spare {
		violate("no canary passes its step", "%s makes %d pods of %s, and %d are allowed", pod.Name, w.Count(image, now).Active, image, r.allowed)
	}
	if i := slices.IndexFunc(w.Pods, func(other *corev1.Pod) bool { return other.Spec.Containers[0].Image != image && !isFailed(other) }); i >= 0 && l.recreates {
		violate("Recreate runs one revision at a time", "%s is made beside %s", pod.Name, w.Pods[i].Name)
	}
}

func (c *checker) taintedNodes() int {
	return len(slices.DeleteFunc(c.Sim.API.List(cluster.KindNode), func(node cluster.APIObject) bool { return len(node.(*corev1.Node).Spec.Taints) == 0 }))
}

func targetNode(pod *corev1.Pod) string {
	return pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms[0].MatchFields[0].Values[0]
}

func (c *checker) checkDaemonNode(l *workloadBounds, w *transcript.Workload, pod *corev1.Pod) {
	count := 0
	for _, other := range w.Pods {
		if targetNode(other) == targetNode(pod) && !isFailed(other) && (l.surge == 0 || other.DeletionTimestamp == nil) {
			count++
		}
	}
	if count > 1+min(l.surge, 1) {
		violate("the surge is kept to", "%s has %d pods of %s", targetNode(pod), count, w.Object.GetName())
	}
}

func (c *checker) checkPodDeletion(l *workloadBounds, pod *corev1.Pod) {
	w := c.workloadOf(pod)
	if w == nil || l.ownershipChanged || (&transcript.Workload{MinReady: w.MinReady, Pods: []*corev1.Pod{pod}}).Count("", c.Sim.Now()).Available == 0 {
		return
	}
	floor := l.minAvailable - l.lostPods
	switch w.Object.(type) {
	case *appsv1.DaemonSet:
		floor -= len(c.changedNodes)
	case *appsv1.StatefulSet:
		if ordinalOf(pod.Name) >= l.minReplicas {
			l.lostPods++
			return
		}
	case *appsv1.Deployment:
		if l.scaledDown { // in proportion, as stock has it, whatever is available
			return
		}
	}
	if available := w.Count("", c.Sim.Now()).Available; available < floor {
		violate("availability is kept to", "%s is removed, which leaves %d available pods where %d are due", pod.Name, available, floor)
	}
}

func (c *checker) checkClaimDeletion(claim *corev1.PersistentVolumeClaim) {
	l := c.bounds[cluster.Ref{Kind: cluster.KindStatefulSet, Namespace: claim.Namespace, Name: claim.Labels["app"]}]
	if !l.claimsDeletedWithSet && (!l.claimsDeletedOnScaleDown || ordinalOf(claim.Name) < l.firstCondemned) {
		violate("no claim is deleted against its policy", "%s is", claim.Name)
	}
}

func (c *checker) checkBinding(pod *corev1.Pod) {
	const promise = "no hard constraint is broken"
	node, exists := c.Sim.API.Get(cluster.NodeRef(pod.Spec.NodeName)).(*corev1.Node)
	if !exists || isFailed(pod) { // it has failed while its bind was on the way, and takes no room
		return
	}
	var cpu int64
	for _, object := range c.Sim.API.List(cluster.KindPod) {
		other := object.(*corev1.Pod)
		if other.Spec.NodeName != node.Name || isFailed(other) {
			continue
		}
		cpu += other.Spec.Containers[0].Resources.Requests.Cpu().MilliValue()
		if other.UID != pod.UID && hasAntiAffinityTo(pod, other) && other.Name != "foreign" {
			violate(promise, "%s is put beside %s", pod.Name, other.Name)
		}
	}
	if cpu > node.Status.Allocatable.Cpu().MilliValue() {
		violate("no node is overcommitted", "%s brings %s to %dm of CPU", pod.Name, node.Name, cpu)
	}
	if !labels.SelectorFromSet(pod.Spec.NodeSelector).Matches(labels.Set(node.Labels)) {
		violate(promise, "%s does not select %s", pod.Name, node.Name)
	}
	for _, taint := range node.Spec.Taints {
		if !c.changedNodes[node.Name] && !slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool { return t.Key == taint.Key && t.Effect == taint.Effect }) {
			violate(promise, "%s does not tolerate %s on %s", pod.Name, taint.Key, node.Name)
		}
	}
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			c.checkVolume(pod, volume.PersistentVolumeClaim.ClaimName, node)
		}
	}
}

func hasAntiAffinityTo(pod, other *corev1.Pod) bool {
	affinity := pod.Spec.Affinity
	return affinity != nil && affinity.PodAntiAffinity != nil &&
		affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0].LabelSelector.MatchLabels["app"] == other.Labels["app"]
}

func (c *checker) checkVolume(pod *corev1.Pod, name string, node *corev1.Node) {
	claim, exists := c.Sim.API.Get(cluster.Ref{Kind: cluster.KindClaim, Namespace: pod.Namespace, Name: name}).(*corev1.PersistentVolumeClaim)
	if !exists {
		return
	}
	volume, bound := c.Sim.API.Get(cluster.Ref{Kind: cluster.KindVolume, Name: claim.Spec.VolumeName}).(*corev1.PersistentVolume)
	if !bound || volume.Spec.NodeAffinity.Required.NodeSelectorTerms[0].MatchExpressions[0].Values[0] != node.Labels[corev1.LabelTopologyZone] {
		violate("no hard constraint is broken", "%s is put on %s, where it has no volume for %s", pod.Name, node.Name, name)
	}
}

// checkConverged is for a workload at rest. It has all its pods, of the right revision, unless one that is not available holds it up.
func (c *checker) checkConverged(w *transcript.Workload) {
	l, now := c.bounds[cluster.RefOf(w.Object)], c.Sim.Now()
	all, total := w.Count("", now), l.total
	if set, ok := w.Object.(*appsv1.DaemonSet); ok {
		total = int(set.Status.DesiredNumberScheduled)
		if c.taintedNodes() > 0 {
			return
		}
	}
	if w.Object.GetDeletionTimestamp() != nil || all.Available < all.Active || all.Terminating > 0 || c.blockedByName(w) {
		return
	}
	const promise = "everything converges"
	if all.Active != total || total != l.total {
		violate(promise, "%s has %d pods, and wants %d", cluster.RefOf(w.Object), all.Active, l.total)
	}
	kind, reason := cluster.KindOf(w.Object), transcript.RolloutReason(w.Object)
	rolls := kind != cluster.KindReplicaSet && kind != cluster.KindReplicationController && (kind != cluster.KindDaemonSet || !l.nameReused)
	if updated := w.Count(l.image, now).Active; reason == "Stepping" || reason == "Aborted" && updated > 0 || rolls && (reason == "" || reason == "Complete") && updated != total {
		violate(promise, "%s is %q, with %d of %d pods updated", cluster.RefOf(w.Object), reason, updated, total)
	}
}

// blockedByName reports whether a pod that a StatefulSet has let go of still has one of its names.
func (c *checker) blockedByName(w *transcript.Workload) bool {
	return cluster.KindOf(w.Object) == cluster.KindStatefulSet && slices.ContainsFunc(c.Sim.API.List(cluster.KindPod), func(pod cluster.APIObject) bool {
		return strings.HasPrefix(pod.GetName(), w.Object.GetName()+"-") && !metav1.IsControlledBy(pod, w.Object)
	})
}
