package daemonset

import (
	"cmp"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster-k8s/muster/internal/controller/history"
	"github.com/muster-k8s/muster/internal/controller/workload"
)

// daemonSet is one generation of a DaemonSet, with its selector, templates and update strategy parsed once.
type daemonSet struct {
	// The embedded object is not replaced when only the status changes, so its status may be out of date.
	*appsv1.DaemonSet
	selector labels.Selector
	latest   *template
	// stable is nil unless a rollout could return to a stable revision.
	stable *template
	// rollingUpdate is nil under the OnDelete strategy.
	rollingUpdate *appsv1.RollingUpdateDaemonSet
	// surges is true if maxSurge is above zero. maxUnavailable is then ignored.
	surges bool
}

// newDaemonSet parses the DaemonSet. stable may be nil.
func newDaemonSet(set *appsv1.DaemonSet, latest, stable *history.Revision) *daemonSet {
	s := &daemonSet{
		DaemonSet: set,
		selector:  selectorOf(set),
		latest:    newTemplate(&set.Spec.Template, latest.PodLabel, templateGeneration(set)),
	}
	if stable != nil {
		// The latest template is the best guess at which nodes a deleted one was meant for.
		s.stable = newTemplate(cmp.Or(stable.Template, &set.Spec.Template), stable.PodLabel, "")
		s.stable.deleted = stable.Template == nil
		// Stock leaves the generationLabel of a former DaemonSet on the pods that it adopts. They must not pass for canaries.
		s.latest.generationSince = set.CreationTimestamp.Time
	}
	if set.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType {
		return s
	}
	s.rollingUpdate = set.Spec.UpdateStrategy.RollingUpdate
	if s.rollingUpdate == nil {
		s.rollingUpdate = &appsv1.RollingUpdateDaemonSet{}
	}
	s.surges = workload.ResolveIntOrPercent(s.rollingUpdate.MaxSurge, 1, workload.RoundUp) > 0
	return s
}

// templateGeneration returns the number that the API server increments whenever the pod template changes.
func templateGeneration(set *appsv1.DaemonSet) string {
	return set.Annotations[appsv1.DeprecatedTemplateGeneration]
}

// isCurrent reports whether newDaemonSet would give an equivalent result for these arguments.
func (s *daemonSet) isCurrent(set *appsv1.DaemonSet, latest, stable *history.Revision) bool {
	if s.Generation != set.Generation || s.latest.hash != latest.PodLabel || s.latest.generation != templateGeneration(set) {
		return false
	}
	if stable == nil {
		return s.stable == nil
	}
	return s.stable != nil && s.stable.hash == stable.PodLabel && s.stable.deleted == (stable.Template == nil)
}

// eligibilityDiffers reports whether two versions of a node differ in their eligibility for either template.
func (s *daemonSet) eligibilityDiffers(old, node *corev1.Node) bool {
	return s.latest.eligibilityOf(old) != s.latest.eligibilityOf(node) ||
		s.stable.eligibilityOf(old) != s.stable.eligibilityOf(node)
}
