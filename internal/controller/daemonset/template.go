package daemonset

import (
	"cmp"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/muster-k8s/muster/internal/controller/history"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// generationLabel is the label that identified a pod's revision before controller-revision-hash existed. A pod
// that matches by either label counts as updated, so that no pod restarts when a newer API server adds a default to
// the template, which changes the hash.
const generationLabel = "pod-template-generation"

// template is the pod template of one revision.
type template struct {
	*corev1.PodTemplateSpec
	// hash is the value of its pods' controller-revision-hash label.
	hash string
	// generation is the value of its pods' generationLabel. It is empty for the stable template, because a pod
	// that carries the current generation would count as updated.
	generation string
	// generationSince, unless it is zero, is the time before which no pod with that label is of this template.
	generationSince time.Time
	// nodeAffinity combines the nodeSelector and the required node affinity.
	nodeAffinity nodeaffinity.RequiredNodeAffinity
	// tolerations include those that are added to every daemon pod.
	tolerations []corev1.Toleration
	// deleted is set for a stable revision that has been deleted. No pod may be created from the template.
	deleted bool
}

func newTemplate(pod *corev1.PodTemplateSpec, hash, generation string) *template {
	return &template{
		PodTemplateSpec: pod,
		hash:            hash,
		generation:      generation,
		nodeAffinity:    nodeaffinity.NewRequiredNodeAffinity(pod.Spec.NodeSelector, pod.Spec.Affinity),
		tolerations:     PodTolerations(&pod.Spec),
	}
}

// PodTolerations returns the spec's tolerations, plus those that every daemon pod has because an unhealthy
// or cordoned node still needs its daemons. These replace matching tolerations in the spec, so any
// tolerationSeconds on those is dropped.
func PodTolerations(spec *corev1.PodSpec) []corev1.Toleration {
	tolerations := slices.Clone(spec.Tolerations)
	tolerate := func(key string, taintEffect corev1.TaintEffect) {
		added := corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: taintEffect}
		i := slices.IndexFunc(tolerations, func(t corev1.Toleration) bool { return t.MatchToleration(&added) })
		if i >= 0 {
			tolerations[i] = added
		} else {
			tolerations = append(tolerations, added)
		}
	}
	tolerate(corev1.TaintNodeNotReady, corev1.TaintEffectNoExecute)
	tolerate(corev1.TaintNodeUnreachable, corev1.TaintEffectNoExecute)
	tolerate(corev1.TaintNodeDiskPressure, corev1.TaintEffectNoSchedule)
	tolerate(corev1.TaintNodeMemoryPressure, corev1.TaintEffectNoSchedule)
	tolerate(corev1.TaintNodePIDPressure, corev1.TaintEffectNoSchedule)
	tolerate(corev1.TaintNodeUnschedulable, corev1.TaintEffectNoSchedule)
	if spec.HostNetwork {
		tolerate(corev1.TaintNodeNetworkUnavailable, corev1.TaintEffectNoSchedule)
	}
	return tolerations
}

// eligibility says whether a node should run a daemon pod.
type eligibility uint8

const (
	// nodeMissing means that the node does not exist.
	nodeMissing eligibility = iota
	// ineligible means that the node must not run the pod. It does not match the template's nodeName, nodeSelector
	// or node affinity, or it has a NoExecute taint that the pod does not tolerate.
	ineligible
	// keepsExistingPod means that the node has a NoSchedule taint that the pod does not tolerate. It gets no new
	// pod. An existing pod continues running, and counts as misscheduled.
	keepsExistingPod
	// eligible means that the node should run the pod.
	eligible
)

// allowsExistingPod reports whether a pod that is already on the node may stay there.
func (e eligibility) allowsExistingPod() bool { return e == eligible || e == keepsExistingPod }

// eligibilityOf returns the node's eligibility for the template, or nodeMissing if either of them is nil.
func (t *template) eligibilityOf(node *corev1.Node) eligibility {
	if node == nil || t == nil {
		return nodeMissing
	}
	// The error can be ignored, because a term that does not parse matches no node.
	matchesAffinity, _ := t.nodeAffinity.Match(node)
	matchesName := t.Spec.NodeName == "" || t.Spec.NodeName == node.Name
	switch {
	case !matchesAffinity || !matchesName:
		return ineligible
	case cluster.CountUntolerated(node.Spec.Taints, t.tolerations, corev1.TaintEffectNoExecute) > 0:
		return ineligible
	case cluster.HasUntoleratedTaint(node.Spec.Taints, t.tolerations):
		return keepsExistingPod
	}
	return eligible
}

// matchesPod reports whether the pod is of this revision. A nil template matches no pod.
func (t *template) matchesPod(pod *cluster.Pod) bool {
	if t == nil {
		return false
	}
	if history.RevisionLabel(pod) == t.hash {
		return true
	}
	sameGeneration := t.generation != "" && pod.GetLabels()[generationLabel] == t.generation
	return sameGeneration && !pod.Created.Time().Before(t.generationSince)
}

// newPod returns a pod whose node affinity lets the scheduler bind it only to the given node. The caller names it.
func (t *template) newPod(set *appsv1.DaemonSet, nodeName string) *corev1.Pod {
	pod := workload.NewPod(set, t.PodTemplateSpec)
	pod.Labels = workload.WithLabel(pod.Labels, appsv1.DefaultDaemonSetUniqueLabelKey, t.hash)
	if t.generation != "" {
		pod.Labels[generationLabel] = t.generation
	}
	pod.Spec.Tolerations = t.tolerations
	pod.Spec.Affinity = cluster.RequireNode(pod.Spec.Affinity, nodeName)
	return pod
}

// targetNode returns the name of the node that a pod is bound to or was created for, or "" if there is none.
func targetNode(pod *cluster.Pod) string {
	if name := cmp.Or(pod.NodeName, pod.PinnedTo); name != "" {
		return name
	}
	// PinnedTo is empty if an admission webhook has added requirements to the term that newPod wrote.
	affinity := pod.Spec().Affinity
	if affinity == nil || affinity.NodeAffinity == nil {
		return ""
	}
	required := affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	if required == nil {
		return ""
	}
	for _, term := range required.NodeSelectorTerms {
		for _, field := range term.MatchFields {
			if field.Operator == corev1.NodeSelectorOpIn && len(field.Values) == 1 {
				return field.Values[0]
			}
		}
	}
	return ""
}
