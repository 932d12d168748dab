package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	psapi "k8s.io/pod-security-admission/api"
	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/analysis/snapshot"
	"github.com/muster-k8s/muster/internal/analysis/why"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/text"
	"github.com/muster-k8s/muster/internal/driver/sim/apiserver"
)

// labelLag allows for timestamps in whole seconds, and for the time that admission needs to see a new label.
const labelLag = time.Second

// podSecurity holds what the snapshot's pods show about Pod Security.
//
// A pod that violates its namespace's level is most often older than the label, and cannot be replaced. If it is
// younger, the cluster admits such pods: the API server's configuration exempts them, or a webhook mends them.
type podSecurity struct {
	start  *snapshot.Snapshot
	exempt map[exemption]bool
	// undated has the namespaces with pods that violate the level, and no record of when the level was set.
	undated map[string]bool
}

// exemption covers the pods of one RuntimeClass in a namespace, or all its pods if runtimeClass is empty.
type exemption struct{ namespace, runtimeClass string }

func learnPodSecurity(start *snapshot.Snapshot, samples []revisionSample) *podSecurity {
	p := &podSecurity{start: start, exempt: map[exemption]bool{}, undated: map[string]bool{}}
	for _, sample := range samples {
		namespace := p.namespace(sample.pod.Namespace)
		if p.violation(apiserver.PodSecurityOf(namespace).Enforce, sample.template) == "" {
			continue
		}
		since := snapshot.EnforcedSince(namespace)
		switch {
		case since.IsZero():
			p.undated[namespace.Name] = true
		case sample.pod.CreationTimestamp.After(since.Add(labelLag)):
			p.exempt[exemption{namespace.Name, ptr.Deref(sample.template.Spec.RuntimeClassName, "")}] = true
		}
	}
	return p
}

// namespace returns a namespace as it is before the change, or nil.
func (p *podSecurity) namespace(name string) *corev1.Namespace {
	namespace, _ := p.start.Get(cluster.Ref{Kind: cluster.KindNamespace, Name: name}).(*corev1.Namespace)
	return namespace
}

func (p *podSecurity) violation(level psapi.LevelVersion, template *corev1.PodTemplateSpec) string {
	assume := apiserver.Assumptions{PlainAnnotations: p.start.PlainProfiles}
	return assume.PodSecurityViolation(level, &template.ObjectMeta, &template.Spec)
}

func (p *podSecurity) exempts(pod *corev1.Pod) bool { return p.exemptsSpec(pod.Namespace, &pod.Spec) }

func (p *podSecurity) exemptsSpec(namespace string, spec *corev1.PodSpec) bool {
	return p.exempt[exemption{namespace, ""}] || p.exempt[exemption{namespace, ptr.Deref(spec.RuntimeClassName, "")}]
}

// warn adds the warnings about Pod Security to a report, whose workloads must have their outcomes.
func (p *podSecurity) warn(report *Report, c *change) {
	edited := map[cluster.Ref]cluster.APIObject{}
	for _, e := range c.edits {
		edited[cluster.RefOf(e.APIObject)] = e.APIObject
	}
	refused := map[cluster.Ref]bool{}
	var doubted []string
	for _, w := range report.Workloads {
		refused[w.ref] = w.Why != nil && blamesPodSecurity(w.Why.Causes)
		if refused[w.ref] && p.undated[w.Namespace] && !slices.Contains(doubted, w.Namespace) {
			doubted = append(doubted, w.Namespace)
		}
	}
	var messages []string
	for _, e := range c.edits {
		ref := cluster.RefOf(e.APIObject)
		if namespace, isNamespace := e.APIObject.(*corev1.Namespace); isNamespace {
			messages = append(messages, p.newLevelWarning(report, namespace, edited))
		}
		// The explanation of a workload whose pods are refused has its violations already.
		if template := podTemplateOf(e.APIObject); template != nil && e.changesBehavior() && !refused[ref] {
			namespace, isEdited := edited[cluster.Ref{Kind: cluster.KindNamespace, Name: ref.Namespace}].(*corev1.Namespace)
			if !isEdited {
				namespace = p.namespace(ref.Namespace)
			}
			messages = append(messages, p.templateWarning(report.nameOf(ref), template, namespace))
		}
	}
	for _, namespace := range doubted {
		messages = append(messages, fmt.Sprintf("the namespace %s has pods that violate its Pod Security level; "+
			"the plan takes them to be older than its label, and the namespace not to be exempt", namespace))
	}
	for _, message := range messages {
		if message != "" {
			report.Warnings = append(report.Warnings, Remark{PodSecurity, message})
		}
	}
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
func (p *podSecurity) newLevelWarning(report *Report, namespace *corev1.Namespace, edited map[cluster.Ref]cluster.APIObject) string {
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
	return fmt.Sprintf("the namespace %s will enforce PodSecurity %q, which refuses new pods of %s; those that run now are left alone",
		namespace.Name, level, text.List(names))
}
