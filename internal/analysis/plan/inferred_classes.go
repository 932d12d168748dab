package plan

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-k8s/muster/internal/analysis/snapshot"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// inferClasses returns stand-ins for the PriorityClasses and RuntimeClasses of a snapshot that lacks those kinds. They
// have what admission copied to the pods of each class. Without them, a new pod would have no priority and no
// overhead, unlike the pod that it replaces.
func inferClasses(start *snapshot.Snapshot, samples []revisionSample) (classes []cluster.APIObject) {
	add := func(name string, class cluster.APIObject) {
		class.SetName(name)
		class.SetUID(types.UID("inferred-" + cluster.RefOf(class).String()))
		class.SetResourceVersion("1")
		// A list that failed may have left some objects of its kind.
		if start.Get(cluster.RefOf(class)) == nil {
			classes = append(classes, class)
		}
	}
	if !start.Has[cluster.KindPriorityClass] {
		priorities := inferPriorityClasses(start, samples)
		for _, name := range slices.Sorted(maps.Keys(priorities)) {
			add(name, priorities[name])
		}
	}
	if !start.Has[cluster.KindRuntimeClass] {
		runtimes := inferRuntimeClasses(samples)
		for _, name := range slices.Sorted(maps.Keys(runtimes)) {
			add(name, runtimes[name])
		}
	}
	return classes
}

func inferPriorityClasses(start *snapshot.Snapshot, samples []revisionSample) map[string]*schedulingv1.PriorityClass {
	classes := map[string]*schedulingv1.PriorityClass{}
	for _, pod := range start.Of(cluster.KindPod) {
		spec := &pod.(*corev1.Pod).Spec
		if name := spec.PriorityClassName; name != "" && spec.Priority != nil && classes[name] == nil {
			classes[name] = &schedulingv1.PriorityClass{Value: *spec.Priority, PreemptionPolicy: spec.PreemptionPolicy}
		}
	}
	// The newest pod whose template names no class shows whether there is a default.
	for _, sample := range slices.Backward(samples) {
		if sample.template == nil || sample.template.Spec.PriorityClassName != "" {
			continue
		}
		if class := classes[sample.pod.Spec.PriorityClassName]; class != nil {
			class.GlobalDefault = true
		}
		break
	}
	return classes
}

func inferRuntimeClasses(samples []revisionSample) map[string]*nodev1.RuntimeClass {
	classes := map[string]*nodev1.RuntimeClass{}
	for _, sample := range samples {
		if name := sample.runtimeClass(); name != "" {
			classes[name] = &nodev1.RuntimeClass{Overhead: &nodev1.Overhead{PodFixed: sample.pod.Spec.Overhead}}
		}
	}
	return classes
}
