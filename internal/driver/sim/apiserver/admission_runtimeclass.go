package apiserver

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

var errOtherOverhead = errors.New("pod rejected: Pod's Overhead doesn't match RuntimeClass's defined Overhead")

// runtimeClassOf returns the class that a pod names. It returns nil if the pod names none, or the server lacks it.
func (s *Server) runtimeClassOf(pod *corev1.Pod) *nodev1.RuntimeClass {
	if pod.Spec.RuntimeClassName == nil {
		return nil
	}
	class, _ := s.Get(cluster.Ref{Kind: cluster.KindRuntimeClass, Name: *pod.Spec.RuntimeClassName}).(*nodev1.RuntimeClass)
	return class
}

// admitRuntimeClass gives a pod the overhead, the node selector and the tolerations of its RuntimeClass.
func admitRuntimeClass(s *Server, pod *corev1.Pod) error {
	class := s.runtimeClassOf(pod)
	if class == nil {
		if name := pod.Spec.RuntimeClassName; name != nil && !s.Assume.Unlisted[cluster.KindRuntimeClass] {
			return fmt.Errorf("pod rejected: RuntimeClass %q not found", *name)
		}
		return nil
	}
	if class.Overhead != nil {
		if len(pod.Spec.Overhead) > 0 && !equality.Semantic.DeepEqual(pod.Spec.Overhead, class.Overhead.PodFixed) {
			return errOtherOverhead
		}
		pod.Spec.Overhead = class.Overhead.PodFixed.DeepCopy()
	}
	if class.Scheduling == nil {
		return nil
	}
	for _, toleration := range class.Scheduling.Tolerations {
		pod.Spec.Tolerations = addToleration(pod.Spec.Tolerations, toleration)
	}
	return addNodeSelector(&pod.Spec, class.Scheduling.NodeSelector)
}

// admitPodOverhead refuses a pod that has an overhead which is not that of its RuntimeClass.
func admitPodOverhead(s *Server, pod *corev1.Pod) error {
	class := s.runtimeClassOf(pod)
	switch {
	case len(pod.Spec.Overhead) == 0 || s.Assume.Unlisted[cluster.KindRuntimeClass]:
		return nil
	case class == nil || class.Overhead == nil:
		return errors.New("pod rejected: Pod Overhead set without corresponding RuntimeClass defined Overhead")
	case !equality.Semantic.DeepEqual(pod.Spec.Overhead, class.Overhead.PodFixed):
		return errOtherOverhead
	}
	return nil
}

func addNodeSelector(spec *corev1.PodSpec, selector map[string]string) error {
	for _, key := range slices.Sorted(maps.Keys(selector)) {
		if own, given := spec.NodeSelector[key]; given && own != selector[key] {
			const format = "conflict: runtimeClass.scheduling.nodeSelector[%s] = %s; pod.spec.nodeSelector[%[1]s] = %[3]s"
			return fmt.Errorf(format, key, selector[key], own)
		}
		if spec.NodeSelector == nil {
			spec.NodeSelector = map[string]string{}
		}
		spec.NodeSelector[key] = selector[key]
	}
	return nil
}

// addToleration adds a toleration unless the list covers it already, and drops those that it covers. That matters
// because a pod is evicted by the first toleration that matches a taint, which may be one of the five-minute defaults.
func addToleration(list []corev1.Toleration, added corev1.Toleration) []corev1.Toleration {
	if slices.ContainsFunc(list, func(own corev1.Toleration) bool { return covers(own, added) }) {
		return list
	}
	list = slices.DeleteFunc(list, func(own corev1.Toleration) bool { return covers(added, own) })
	return append(list, added)
}

// covers reports whether one toleration tolerates every taint that another does, for at least as long.
func covers(wide, narrow corev1.Toleration) bool {
	anyValue := wide.Operator == corev1.TolerationOpExists
	keys := wide.Key == narrow.Key || wide.Key == "" && anyValue
	values := anyValue || wide.Operator == narrow.Operator && wide.Value == narrow.Value
	effects := wide.Effect == narrow.Effect || wide.Effect == ""
	lasts := wide.TolerationSeconds == nil || narrow.TolerationSeconds != nil && *narrow.TolerationSeconds <= *wide.TolerationSeconds
	return keys && values && effects && lasts
}
