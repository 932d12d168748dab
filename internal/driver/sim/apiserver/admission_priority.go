package apiserver

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// systemPriorities holds the values of the PriorityClasses that every API server creates when it starts.
var systemPriorities = map[string]int32{"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}

// admitPriority sets a pod's priority and preemptionPolicy from its priorityClassName. A pod that names no
// class gets the globalDefault class, or priority 0 if there is none.
func admitPriority(s *Server, pod *corev1.Pod) error {
	spec := &pod.Spec
	class := &schedulingv1.PriorityClass{}
	if value, isSystem := systemPriorities[spec.PriorityClassName]; isSystem {
		class.Name = spec.PriorityClassName
		class.Value = value
	}
	for _, object := range s.List(cluster.KindPriorityClass) {
		stored := object.(*schedulingv1.PriorityClass)
		appliesByDefault := spec.PriorityClassName == "" && stored.GlobalDefault
		if stored.Name == spec.PriorityClassName || appliesByDefault {
			class = stored
		}
	}
	if spec.PriorityClassName != "" && class.Name == "" {
		return fmt.Errorf("no PriorityClass with name %s was found", spec.PriorityClassName)
	}
	spec.PriorityClassName = class.Name
	spec.Priority = &class.Value
	spec.PreemptionPolicy = class.PreemptionPolicy
	orDefault(&spec.PreemptionPolicy, new(corev1.PreemptLowerPriority))
	return nil
}
