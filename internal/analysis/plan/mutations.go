package plan

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// mutation is one change that a cluster's admission made to a pod, in a form that can be made to another pod.
type mutation struct {
	// id is the same for mutations that have the same effect.
	id string
	// phrase completes "the pods get".
	phrase string
	// apply changes a pod that the built-in admission has yet to see. The pod shares no memory with the mutation.
	apply func(*corev1.Pod)
	// fits, unless it is nil, reports whether a pod has what the mutation replaced. If the pod has something else, it is
	// not known what admission would do.
	fits  func(*corev1.Pod) bool
	field mutatedField
	// mayBeSpecific is set if the mutation may have been meant for one workload alone.
	mayBeSpecific bool
}

// mutatedField tells apart the mutations for which there are rules of their own.
type mutatedField uint8

const (
	otherField mutatedField = iota
	labelField
	resourcesField
	priorityClassField
)

// idOf returns the id of a mutation that sets a field to a value.
func idOf[T any](field string, value T) string {
	encoded, _ := json.Marshal(value) // An API type always encodes.
	return field + string(encoded)
}

// podDiff holds one pod at three stages. What admitted has beyond expected is the work of webhooks, of policies, and
// of the admission plugins that the simulated API server lacks.
type podDiff struct {
	// submitted is the pod as its controller sent it, with the API's defaults.
	submitted *corev1.Pod
	// expected is that pod after the built-in admission.
	expected *corev1.Pod
	// admitted is the pod that the cluster made of it.
	admitted *corev1.Pod
	// hasSecurityContexts is false if the snapshot left those out of admitted.
	hasSecurityContexts bool
	// lacksRuntimeClass is set if the pod has a RuntimeClass that is not in the snapshot, and so not in expected.
	lacksRuntimeClass bool
}

// mutations returns the differences that can affect whether a pod is admitted, and where it runs.
func (d podDiff) mutations() []mutation {
	return slices.Concat(
		d.labels(), d.changedResources(), d.changedSecurityContexts(), d.addedContainers(),
		d.placement(), d.requiredNodeAffinity(), d.preferredNodeAffinity(), d.podAffinity(), d.spread(),
		d.priorityClass(), d.runtimeClass(), d.schedulerName(), d.schedulingGates(),
	)
}

func (d podDiff) labels() (found []mutation) {
	submittedValues := slices.Collect(maps.Values(d.submitted.Labels))
	for _, key := range slices.Sorted(maps.Keys(d.admitted.Labels)) {
		value := d.admitted.Labels[key]
		if _, expected := d.expected.Labels[key]; expected {
			continue
		}
		found = append(found, mutation{
			id:            idOf("label", []string{key, value}),
			phrase:        "the label " + key,
			apply:         func(pod *corev1.Pod) { setLabelIfMissing(pod, key, value) },
			field:         labelField,
			mayBeSpecific: slices.Contains(submittedValues, value),
		})
	}
	return found
}

func setLabelIfMissing(pod *corev1.Pod, key, value string) {
	if _, has := pod.Labels[key]; !has {
		metav1.SetMetaDataLabel(&pod.ObjectMeta, key, value)
	}
}

// placement finds what a RuntimeClass can add too. If it may have, the mutations are only for the pods of that class.
func (d podDiff) placement() []mutation {
	found := slices.Concat(d.tolerations(), d.nodeSelector())
	if !d.lacksRuntimeClass {
		return found
	}
	for i := range found {
		found[i].fits = func(pod *corev1.Pod) bool {
			return ptr.Equal(pod.Spec.RuntimeClassName, d.submitted.Spec.RuntimeClassName)
		}
	}
	return found
}

func (d podDiff) tolerations() (found []mutation) {
	for _, toleration := range missingFrom(d.expected.Spec.Tolerations, d.admitted.Spec.Tolerations) {
		phrase := "a toleration of " + cmp.Or(toleration.Key, "every taint")
		if toleration.TolerationSeconds != nil {
			phrase += fmt.Sprintf(" for %ds", *toleration.TolerationSeconds)
		}
		found = append(found, mutation{
			id:     idOf("toleration", toleration),
			phrase: phrase,
			apply:  func(pod *corev1.Pod) { appendIfMissing(&pod.Spec.Tolerations, *toleration.DeepCopy()) },
		})
	}
	return found
}

func (d podDiff) nodeSelector() (found []mutation) {
	for _, key := range slices.Sorted(maps.Keys(d.admitted.Spec.NodeSelector)) {
		value := d.admitted.Spec.NodeSelector[key]
		if expected, has := d.expected.Spec.NodeSelector[key]; has && expected == value {
			continue
		}
		found = append(found, mutation{
			id:     idOf("nodeSelector", []string{key, value}),
			phrase: fmt.Sprintf("the node selector %s=%s", key, value),
			fits: func(pod *corev1.Pod) bool {
				return isOneOf(pod.Spec.NodeSelector[key], d.submitted.Spec.NodeSelector[key], value)
			},
			apply: func(pod *corev1.Pod) {
				if pod.Spec.NodeSelector == nil {
					pod.Spec.NodeSelector = map[string]string{}
				}
				pod.Spec.NodeSelector[key] = value
			},
		})
	}
	return found
}

func (d podDiff) priorityClass() []mutation {
	get := func(pod *corev1.Pod) string { return pod.Spec.PriorityClassName }
	set := func(pod *corev1.Pod, name string) { pod.Spec.PriorityClassName = name }
	return d.changedName(priorityClassField, "PriorityClass", get, set)
}

func (d podDiff) runtimeClass() []mutation {
	get := func(pod *corev1.Pod) string { return ptr.Deref(pod.Spec.RuntimeClassName, "") }
	set := func(pod *corev1.Pod, name string) { pod.Spec.RuntimeClassName = &name }
	return d.changedName(otherField, "RuntimeClass", get, set)
}

func (d podDiff) schedulerName() []mutation {
	get := func(pod *corev1.Pod) string { return pod.Spec.SchedulerName }
	set := func(pod *corev1.Pod, name string) { pod.Spec.SchedulerName = name }
	return d.changedName(otherField, "scheduler", get, set)
}

// changedName compares a field that names something. An empty name in the admitted pod is no mutation: the pod may be
// older than a default, or the snapshot may lack the field.
func (d podDiff) changedName(
	field mutatedField, noun string, get func(*corev1.Pod) string, set func(*corev1.Pod, string),
) []mutation {
	name := get(d.admitted)
	if name == "" || name == get(d.expected) {
		return nil
	}
	return []mutation{{
		id:     idOf(noun, name),
		field:  field,
		phrase: fmt.Sprintf("the %s %s", noun, name),
		fits:   func(pod *corev1.Pod) bool { return isOneOf(get(pod), get(d.submitted), name) },
		apply:  func(pod *corev1.Pod) { set(pod, name) },
	}}
}

func (d podDiff) schedulingGates() (found []mutation) {
	for _, gate := range missingFrom(d.expected.Spec.SchedulingGates, d.admitted.Spec.SchedulingGates) {
		found = append(found, mutation{
			id:     idOf("schedulingGate", gate),
			phrase: "the scheduling gate " + gate.Name,
			apply:  func(pod *corev1.Pod) { appendIfMissing(&pod.Spec.SchedulingGates, gate) },
		})
	}
	return found
}

func isOneOf(value string, options ...string) bool { return slices.Contains(options, value) }

// missingFrom returns the items that the list does not have.
func missingFrom[T any](list, items []T) (missing []T) {
	for _, item := range items {
		if !slices.ContainsFunc(list, func(other T) bool { return equality.Semantic.DeepEqual(item, other) }) {
			missing = append(missing, item)
		}
	}
	return missing
}

func appendIfMissing[T any](list *[]T, item T) {
	*list = append(*list, missingFrom(*list, []T{item})...)
}
