package cluster

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// APIObject is a whole object, as the API server sends it.
type APIObject interface {
	runtime.Object
	metav1.Object
}

// Object is what the view holds: an APIObject or, for a pod, a *Pod. It is immutable: a new version replaces it.
type Object interface {
	GetNamespace() string
	GetName() string
	GetUID() types.UID
	GetResourceVersion() string
	GetLabels() map[string]string
	GetOwnerReferences() []metav1.OwnerReference
	GetCreationTimestamp() metav1.Time
	GetDeletionTimestamp() *metav1.Time
}

// ControllerOf returns the reference to the object's controller, or nil for an orphan.
func ControllerOf(object Object) *metav1.OwnerReference {
	owners := object.GetOwnerReferences()
	for i := range owners {
		if owners[i].Controller != nil && *owners[i].Controller {
			return &owners[i]
		}
	}
	return nil
}

// ControllerUID returns the UID of the object's controller, or "" for an orphan.
func ControllerUID(object Object) types.UID {
	if owner := ControllerOf(object); owner != nil {
		return owner.UID
	}
	return ""
}

// Selector converts a label selector. A nil or invalid one selects nothing, and an empty one selects everything.
func Selector(selector *metav1.LabelSelector) labels.Selector {
	converted, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return labels.Nothing()
	}
	return converted
}

// ByName orders objects by namespace and name.
func ByName[T Object](a, b T) int {
	if order := strings.Compare(a.GetNamespace(), b.GetNamespace()); order != 0 {
		return order
	}
	return strings.Compare(a.GetName(), b.GetName())
}

// ByAge orders objects oldest first, and by name within one second.
func ByAge[T Object](a, b T) int {
	return cmp.Or(a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time), ByName(a, b))
}

// SortedByAge returns a new slice of the objects in the order of ByAge. It reads each object only once, which makes it
// several times faster on a whole cluster.
func SortedByAge[T Object](objects []T) []T {
	type entry struct {
		created         time.Time
		namespace, name string
		index           int
	}
	entries := make([]entry, len(objects))
	for i, object := range objects {
		entries[i] = entry{object.GetCreationTimestamp().Time, object.GetNamespace(), object.GetName(), i}
	}
	slices.SortFunc(entries, func(a, b entry) int {
		if order := a.created.Compare(b.created); order != 0 {
			return order
		}
		if a.namespace != b.namespace {
			return strings.Compare(a.namespace, b.namespace)
		}
		return strings.Compare(a.name, b.name)
	})
	sorted := make([]T, len(objects))
	for i, entry := range entries {
		sorted[i] = objects[entry.index]
	}
	return sorted
}

// Replicas returns the spec.replicas of a workload, or nil for a kind that has none.
func Replicas(object Object) *int32 {
	switch o := object.(type) {
	case *appsv1.Deployment:
		return o.Spec.Replicas
	case *appsv1.ReplicaSet:
		return o.Spec.Replicas
	case *appsv1.StatefulSet:
		return o.Spec.Replicas
	case *corev1.ReplicationController:
		return o.Spec.Replicas
	}
	return nil
}

// SameLabels is maps.Equal, but quicker if both are the same map, as they often are in two versions of an object.
func SameLabels(a, b map[string]string) bool { return isSameMap(a, b) || maps.Equal(a, b) }
