package effect

import (
	"reflect"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// SetPodCondition gives a pod a condition whose lastTransitionTime is now.
func SetPodCondition(pod *cluster.Pod, condition corev1.PodCondition, now time.Time) Write {
	condition.LastTransitionTime = metav1.NewTime(now)
	return PatchStatus(pod, Changes{PodConditions: []corev1.PodCondition{condition}})
}

// SetPodStatus reports a status as a kubelet does. It sets the fields that are not empty, and each of the
// conditions together with its reason.
func SetPodStatus(pod *cluster.Pod, status corev1.PodStatus) Write {
	changes := Changes{PodConditions: status.Conditions, ClearReasons: true}
	status.Conditions = nil
	changes.Fields = changedStatusFields(&corev1.PodStatus{}, &status)
	return PatchStatus(pod, changes)
}

// ChangeStatus writes the fields in which two statuses differ, and sets the annotations in the same request.
func ChangeStatus[Status any](object cluster.Object, old, current *Status, annotations map[string]string) Write {
	changes := Changes{Fields: changedStatusFields(old, current)}
	if len(annotations) > 0 {
		changes.Annotations = SetAll(annotations)
	}
	return PatchStatus(object, changes)
}

func changedStatusFields[Status any](old, current *Status) []Assignment {
	before := reflect.ValueOf(old).Elem()
	after := reflect.ValueOf(current).Elem()
	names := statusFieldNames[after.Type()]
	if names == nil {
		names = fieldNamesOf(after.Type())
	}
	var changed []Assignment
	for i, name := range names {
		if !isDeepEqual(before.Field(i), after.Field(i)) {
			if changed == nil {
				changed = make([]Assignment, 0, usualChangedFields)
			}
			changed = append(changed, Assignment{Path: FieldPath{Section: InStatus, Name: name}, Value: after.Field(i).Interface()})
		}
	}
	return changed
}

// usualChangedFields is enough for most writes of a status.
const usualChangedFields = 4

// statusFieldNames has the result of fieldNamesOf for the statuses that are written most often.
var statusFieldNames = fieldNamesOfEach(
	reflect.TypeFor[corev1.PodStatus](), reflect.TypeFor[appsv1.ReplicaSetStatus](), reflect.TypeFor[appsv1.DeploymentStatus](),
	reflect.TypeFor[appsv1.StatefulSetStatus](), reflect.TypeFor[appsv1.DaemonSetStatus](),
)

func fieldNamesOfEach(structs ...reflect.Type) map[reflect.Type][]string {
	names := map[reflect.Type][]string{}
	for _, goType := range structs {
		names[goType] = fieldNamesOf(goType)
	}
	return names
}

func fieldNamesOf(goType reflect.Type) (names []string) {
	for field := range goType.Fields() {
		names = append(names, JSONName(field))
	}
	return names
}

// isDeepEqual is reflect.DeepEqual for two fields. It answers sooner for numbers, strings and empty fields.
func isDeepEqual(a, b reflect.Value) bool {
	switch {
	case a.CanInt():
		return a.Int() == b.Int()
	case a.Kind() == reflect.String:
		return a.String() == b.String()
	case a.IsZero() || b.IsZero():
		return a.IsZero() && b.IsZero()
	}
	return reflect.DeepEqual(a.Addr().Interface(), b.Addr().Interface())
}
