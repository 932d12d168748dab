package workload

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// Strategy is the type of a workload's update strategy.
type Strategy string

// The strategies.
const (
	RollingUpdate Strategy = "RollingUpdate"
	Recreate      Strategy = "Recreate"
	OnDelete      Strategy = "OnDelete"
)

// Spec is what the kinds with rollouts have in common.
type Spec struct {
	Selector           *metav1.LabelSelector
	Template           *corev1.PodTemplateSpec
	Strategy           Strategy
	MinReadySeconds    int32
	ObservedGeneration int64
}

// HasRollouts reports whether the kind is Deployment, StatefulSet or DaemonSet.
func HasRollouts(kind cluster.Kind) bool {
	return kind == cluster.KindDeployment || kind == cluster.KindStatefulSet || kind == cluster.KindDaemonSet
}

// SpecOf takes an object of a kind that HasRollouts.
func SpecOf(object cluster.Object) Spec {
	switch o := object.(type) {
	case *appsv1.StatefulSet:
		return Spec{o.Spec.Selector, &o.Spec.Template, Strategy(o.Spec.UpdateStrategy.Type), o.Spec.MinReadySeconds, o.Status.ObservedGeneration}
	case *appsv1.DaemonSet:
		return Spec{o.Spec.Selector, &o.Spec.Template, Strategy(o.Spec.UpdateStrategy.Type), o.Spec.MinReadySeconds, o.Status.ObservedGeneration}
	default:
		d := o.(*appsv1.Deployment)
		return Spec{d.Spec.Selector, &d.Spec.Template, Strategy(d.Spec.Strategy.Type), d.Spec.MinReadySeconds, d.Status.ObservedGeneration}
	}
}

// All returns the Deployments, StatefulSets and DaemonSets of a view, by namespace and name.
func All(view *cluster.View) []cluster.APIObject {
	var all []cluster.APIObject
	for _, object := range slices.Concat(view.All(cluster.KindDeployment), view.All(cluster.KindStatefulSet), view.All(cluster.KindDaemonSet)) {
		all = append(all, object.(cluster.APIObject))
	}
	slices.SortStableFunc(all, cluster.ByName)
	return all
}
