package daemonset

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/muster-k8s/muster/internal/controller/history"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// generationLabel is an older way to tell a pod's revision, which still counts.
const generationLabel = "pod-template-generation"

// daemonSet is one generation of a DaemonSet, made ready to judge nodes and pods by.
type daemonSet struct {
	*appsv1.DaemonSet
	selector labels.Selector
	// stable is nil unless a rollout could return to it.
	latest, stable *template
	// rollingUpdate is nil under OnDelete.
	rollingUpdate *appsv1.RollingUpdateDaemonSet
	surges        bool
}

// template is one revision of a daemon's pod.
type template struct {
	*corev1.PodTemplateSpec
	// hash and generation are the labels of its pods. Only the latest has a generation,
	// since a pod that carries it counts as updated.
	hash, generation string
	nodeAffinity     nodeaffinity.RequiredNodeAffinity
	tolerations      []corev1.Toleration
}

func newTemplate(pod *corev1.PodTemplateSpec, hash, generation string) *template {
	return &template{pod, hash, generation, nodeaffinity.NewRequiredNodeAffinity(pod.Spec.NodeSelector, pod.Spec.Affinity), withDaemonTolerations(&pod.Spec)}
}

func newDaemonSet(set *appsv1.DaemonSet, latest, stable *history.Revision) *daemonSet {
	d := &daemonSet{
		DaemonSet: set, selector: selectorOf(set),
		latest: newTemplate(&set.Spec.Template, latest.PodLabel, set.Annotations[appsv1.DeprecatedTemplateGeneration]),
	}
	if stable != nil {
		d.stable = newTemplate(stable.Template, stable.PodLabel, "")
	}
	if set.Spec.UpdateStrategy.Type != appsv1.OnDeleteDaemonSetStrategyType {
		if d.rollingUpdate = set.Spec.UpdateStrategy.RollingUpdate; d.rollingUpdate == nil {
			d.rollingUpdate = &appsv1.RollingUpdateDaemonSet{}
		}
		d.surges = workload.Amount(d.rollingUpdate.MaxSurge, 1, workload.RoundUp) > 0
	}
	return d
}

func (d *daemonSet) isCurrent(set *appsv1.DaemonSet, latest, stable *history.Revision) bool {
	return d.Generation == set.Generation && d.latest.hash == latest.PodLabel && d.latest.generation == set.Annotations[appsv1.DeprecatedTemplateGeneration] &&
		(d.stable == nil) == (stable == nil) && (stable == nil || d.stable.hash == stable.PodLabel)
}

// withDaemonTolerations adds those that every daemon pod has, since a node in trouble still needs its daemons.
func withDaemonTolerations(spec *corev1.PodSpec) []corev1.Toleration {
	tolerations := slices.Clone(spec.Tolerations)
	tolerate := func(effect corev1.TaintEffect, keys ...string) {
		for _, key := range keys {
			forever := corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: effect}
			if i := slices.IndexFunc(tolerations, func(t corev1.Toleration) bool { return t.MatchToleration(&forever) }); i >= 0 {
				tolerations[i] = forever
			} else {
				tolerations = append(tolerations, forever)
			}
		}
	}
	tolerate(corev1.TaintEffectNoExecute, corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable)
	tolerate(corev1.TaintEffectNoSchedule, corev1.TaintNodeDiskPressure, corev1.TaintNodeMemoryPressure, corev1.TaintNodePIDPressure, corev1.TaintNodeUnschedulable)
	if spec.HostNetwork {
		tolerate(corev1.TaintEffectNoSchedule, corev1.TaintNodeNetworkUnavailable)
	}
	return tolerations
}

// eligibility is what a node is to a daemon.
type eligibility uint8

const (
	nodeMissing eligibility = iota
	ineligible
	// keepsExistingPod nodes keep a pod that they have, but get no new one.
	keepsExistingPod
	eligible
)

// eligibilityOf returns what a node is to the template. A nil template suits none.
func (t *template) eligibilityOf(node *corev1.Node) eligibility {
	if node == nil || t == nil {
		return nodeMissing
	}
	selected, _ := t.nodeAffinity.Match(node) // a term that does not parse matches nothing
	switch named := t.Spec.NodeName; {
	case !selected, named != "" && named != node.Name, cluster.CountUntolerated(node.Spec.Taints, t.tolerations, corev1.TaintEffectNoExecute) > 0:
		return ineligible
	case cluster.HasUntoleratedTaint(node.Spec.Taints, t.tolerations):
		return keepsExistingPod
	}
	return eligible
}

// matchesPod reports whether the pod is of this revision.
func (t *template) matchesPod(pod *cluster.Pod) bool {
	return t != nil && (history.RevisionOf(pod) == t.hash || t.generation != "" && pod.GetLabels()[generationLabel] == t.generation)
}

// newPod returns a nameless pod that the scheduler can put only on the given node.
func (t *template) newPod(set *appsv1.DaemonSet, node string) *corev1.Pod {
	pod := workload.NewPod(set, t.PodTemplateSpec)
	pod.Labels = workload.WithLabel(pod.Labels, appsv1.DefaultDaemonSetUniqueLabelKey, t.hash)
	if t.generation != "" {
		pod.Labels[generationLabel] = t.generation
	}
	pod.Spec.Tolerations, pod.Spec.Affinity = t.tolerations, cluster.RequireNode(pod.Spec.Affinity, node)
	return pod
}

// targetNode returns the node that a pod is on or is meant for, or "".
func targetNode(pod *cluster.Pod) string {
	if pod.NodeName != "" || pod.PinnedTo != "" {
		return cmp.Or(pod.NodeName, pod.PinnedTo)
	}
	// An admission webhook may have added to the term that pins it.
	affinity := pod.Spec().Affinity
	if affinity == nil || affinity.NodeAffinity == nil || affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return ""
	}
	for _, term := range affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		for _, field := range term.MatchFields {
			if field.Operator == corev1.NodeSelectorOpIn && len(field.Values) == 1 {
				return field.Values[0]
			}
		}
	}
	return ""
}
