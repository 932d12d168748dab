package apiserver

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// This file finds the mistakes that people commonly make in the pod spec of a manifest. Such a manifest is never
// stored, so no controller quotes the error, and it need not have the real server's words.

// mistakeFinder keeps the first mistake that it is told of.
type mistakeFinder struct{ first *field.Error }

func (f *mistakeFinder) reportIf(isWrong bool, at *field.Path, format string, args ...any) {
	if isWrong && f.first == nil {
		f.first = field.Invalid(at, field.OmitValueType{}, fmt.Sprintf(format, args...))
	}
}

// checkName takes a function of the validation library, which returns what is wrong with a name.
func (f *mistakeFinder) checkName(name string, problemsOf func(string) []string, at *field.Path) {
	problems := problemsOf(name)
	f.reportIf(name == "", at, "the name is missing")
	f.reportIf(len(problems) > 0, at, "%q: %s", name, strings.Join(problems, "; "))
}

// findMistake returns nil if it finds none.
func findMistake(spec *corev1.PodSpec, path *field.Path) *field.Error {
	var f mistakeFinder
	f.reportIf(len(spec.Containers) == 0, path.Child("containers"), "a pod needs at least one container")
	f.checkContainers(spec, path)
	f.checkReferences(spec, path)
	for i := range spec.Tolerations {
		f.checkToleration(&spec.Tolerations[i], path.Child("tolerations").Index(i))
	}
	f.checkSpread(spec.TopologySpreadConstraints, path.Child("topologySpreadConstraints"))
	f.checkNodeAffinity(spec.Affinity, path.Child("affinity", "nodeAffinity", requiredTerms))
	for at, term := range requiredPodTerms(spec.Affinity, path.Child("affinity")) {
		f.reportIf(term.TopologyKey == "", at.Child("topologyKey"), "a term needs the label that tells nodes or zones apart")
	}
	return f.first
}

// checkReferences checks the names by which a pod refers to its volumes, its account and its Service.
func (f *mistakeFinder) checkReferences(spec *corev1.PodSpec, path *field.Path) {
	seen := map[string]bool{}
	for i, volume := range spec.Volumes {
		at := path.Child("volumes").Index(i).Child("name")
		f.checkName(volume.Name, validation.IsDNS1123Label, at)
		f.reportIf(seen[volume.Name], at, "two volumes are named %q", volume.Name)
		seen[volume.Name] = true
	}
	if spec.ServiceAccountName != "" {
		f.checkName(spec.ServiceAccountName, validation.IsDNS1123Subdomain, path.Child("serviceAccountName"))
	}
}

func (f *mistakeFinder) checkToleration(t *corev1.Toleration, at *field.Path) {
	known := []corev1.TaintEffect{"", corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute}
	f.reportIf(!slices.Contains(known, t.Effect), at.Child("effect"), "%q is not the effect of any taint", t.Effect)
	if t.Operator == corev1.TolerationOpExists {
		f.reportIf(t.Value != "", at.Child("value"), "the operator Exists takes no value")
	} else {
		f.reportIf(t.Key == "", at.Child("key"), "give a key, or tolerate every taint with the operator Exists")
	}
	evicts := t.Effect == corev1.TaintEffectNoExecute
	f.reportIf(t.TolerationSeconds != nil && !evicts, at.Child("tolerationSeconds"), "it needs the effect NoExecute")
}

func (f *mistakeFinder) checkSpread(constraints []corev1.TopologySpreadConstraint, listPath *field.Path) {
	keysByAction := map[corev1.UnsatisfiableConstraintAction][]string{corev1.DoNotSchedule: nil, corev1.ScheduleAnyway: nil}
	for i, c := range constraints {
		at := listPath.Index(i)
		keys, isKnown := keysByAction[c.WhenUnsatisfiable]
		f.reportIf(!isKnown, at.Child("whenUnsatisfiable"), "%q is neither DoNotSchedule nor ScheduleAnyway", c.WhenUnsatisfiable)
		f.reportIf(c.TopologyKey == "", at.Child("topologyKey"), "a constraint needs the label to spread over")
		f.reportIf(slices.Contains(keys, c.TopologyKey), at, "another constraint has %s for %s", c.WhenUnsatisfiable, c.TopologyKey)
		f.reportIf(c.MaxSkew < 1, at.Child("maxSkew"), "it must be at least 1")
		keysByAction[c.WhenUnsatisfiable] = append(keys, c.TopologyKey)
	}
}

func (f *mistakeFinder) checkNodeAffinity(affinity *corev1.Affinity, at *field.Path) {
	byNode := cmp.Or(cmp.Or(affinity, &corev1.Affinity{}).NodeAffinity, &corev1.NodeAffinity{})
	selector := byNode.RequiredDuringSchedulingIgnoredDuringExecution
	if selector == nil {
		return
	}
	f.reportIf(len(selector.NodeSelectorTerms) == 0, at, "it has no nodeSelectorTerms")
	_, err := nodeaffinity.NewNodeSelector(selector)
	f.reportIf(err != nil, at, "%v", err)
}
