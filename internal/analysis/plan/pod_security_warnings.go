package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	psapi "k8s.io/pod-security-admission/api"

	"github.com/muster-k8s/muster/internal/analysis/why"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/text"
	"github.com/muster-k8s/muster/internal/driver/sim/apiserver"
)

// editedObjects has the objects of the manifests, as they are after the change.
type editedObjects map[cluster.Ref]cluster.APIObject

// warn adds the warnings about Pod Security to a report, whose workloads must have their outcomes.
func (p *podSecurity) warn(report *Report, c *change) {
	refused := map[cluster.Ref]bool{}
	var doubted []string
	for _, w := range report.Workloads {
		refused[w.ref] = w.Why != nil && blamesPodSecurity(w.Why.Causes)
		if refused[w.ref] && p.undated[w.Namespace] && !slices.Contains(doubted, w.Namespace) {
			doubted = append(doubted, w.Namespace)
		}
	}
	report.Warnings = append(report.Warnings, p.editWarnings(report, c.edits, refused)...)
	for _, namespace := range doubted {
		const format = "%s has pods that violate its Pod Security level; " +
			"the plan takes them to be older than its label, and the namespace not to be exempt"
		report.Warnings = append(report.Warnings, remarkAbout("the namespace "+namespace, PodSecurity, format))
	}
}

// editWarnings returns the warnings about the manifests. The refused workloads get none, because their explanations
// have the violations already.
func (p *podSecurity) editWarnings(report *Report, edits []edit, refused map[cluster.Ref]bool) (warnings []Remark) {
	edited := editedObjects{}
	for _, e := range edits {
		edited[cluster.RefOf(e.APIObject)] = e.APIObject
	}
	for _, e := range edits {
		ref := cluster.RefOf(e.APIObject)
		if namespace, isNamespace := e.APIObject.(*corev1.Namespace); isNamespace {
			warnings = append(warnings, Remark{Code: PodSecurity, Message: p.newLevelWarning(report, namespace, edited)})
		}
		if template := podTemplateOf(e.APIObject); template != nil && e.changesBehavior() && !refused[ref] {
			namespace, _ := edited[cluster.Ref{Kind: cluster.KindNamespace, Name: ref.Namespace}].(*corev1.Namespace)
			name := report.nameOf(ref)
			message := p.templateWarning(name, template, cmp.Or(namespace, p.namespace(ref.Namespace)))
			warnings = append(warnings, Remark{Code: PodSecurity, Message: message, subject: name})
		}
	}
	return slices.DeleteFunc(warnings, func(warning Remark) bool { return warning.Message == "" })
}

func blamesPodSecurity(findings []*why.Finding) bool {
	return slices.ContainsFunc(findings, func(f *why.Finding) bool {
		return strings.Contains(f.Text, "violates PodSecurity") || blamesPodSecurity(f.Causes)
	})
}

// templateWarning returns the warning that the API server gives for a workload, or "". The namespace may be nil.
func (p *podSecurity) templateWarning(name string, template *corev1.PodTemplateSpec, namespace *corev1.Namespace) string {
	levels := apiserver.PodSecurityOf(namespace)
	for _, level := range []psapi.LevelVersion{levels.Enforce, levels.Warn} {
		violation := p.violation(level, template)
		switch {
		case violation == "":
		case level == levels.Enforce && p.exemptsSpec(namespace.Name, &template.Spec):
			return fmt.Sprintf("%s would violate PodSecurity %q; its pods are taken to be admitted, "+
				"because others in %s have been although they violate it too", name, level, namespace.Name)
		default:
			return fmt.Sprintf("%s would violate PodSecurity %q: %s", name, level, violation)
		}
	}
	return ""
}

// newLevelWarning names the existing workloads that a namespace's new level keeps from replacing a pod. It returns ""
// if there are none.
func (p *podSecurity) newLevelWarning(report *Report, namespace *corev1.Namespace, edited editedObjects) string {
	level := apiserver.PodSecurityOf(namespace).Enforce
	if level == apiserver.PodSecurityOf(p.namespace(namespace.Name)).Enforce {
		return ""
	}
	var names []string
	for _, kind := range workloadKinds {
		for _, object := range p.start.Of(kind) {
			if object.GetNamespace() != namespace.Name || ownerKind(object) != 0 {
				continue
			}
			ref := cluster.RefOf(object)
			template := podTemplateOf(cmp.Or(edited[ref], object))
			if template != nil && p.violation(level, template) != "" && !p.exemptsSpec(namespace.Name, &template.Spec) {
				names = append(names, report.nameOf(ref))
			}
		}
	}
	if len(names) == 0 {
		return ""
	}
	slices.Sort(names)
	const format = "the namespace %s will enforce PodSecurity %q, which refuses new pods of %s; those that run now are left alone"
	return fmt.Sprintf(format, namespace.Name, level, text.List(names))
}
