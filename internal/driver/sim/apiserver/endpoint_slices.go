package apiserver

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// This file models stock's EndpointSlice controller, for the Services that Muster makes. Nothing reads the others' slices.

// indexSplitService keeps splitServices up to date. Either version may be nil.
func (s *Server) indexSplitService(old, current cluster.APIObject) {
	if !isSplitService(old) && !isSplitService(current) {
		return
	}
	ref := cluster.RefOf(cmp.Or(current, old))
	// A fork shares the slice with its original.
	services := slices.DeleteFunc(slices.Clone(s.splitServices[ref.Namespace]), func(other cluster.Ref) bool { return other == ref })
	if isSplitService(current) {
		services = append(services, ref)
	}
	s.splitServices[ref.Namespace] = services
}

func isSplitService(object cluster.APIObject) bool {
	service, isService := object.(*corev1.Service)
	return isService && service.Labels[cluster.SplitLabel] != ""
}

// reconcileEndpoints gives a Service one EndpointSlice, which lists its ready pods. The garbage collector deletes it.
func (s *Server) reconcileEndpoints(object cluster.APIObject) {
	service, isService := object.(*corev1.Service)
	if !isService || service.Labels[cluster.SplitLabel] == "" || service.DeletionTimestamp != nil {
		return
	}
	selector := labels.SelectorFromValidatedSet(service.Spec.Selector)
	var endpoints []discoveryv1.Endpoint
	for _, object := range s.in(cluster.KindPod, service.Namespace) {
		pod := object.(*corev1.Pod)
		isReady := cluster.ReadySince(pod) != nil && pod.DeletionTimestamp == nil && !cluster.IsFinal(pod.Status.Phase)
		if isReady && selector.Matches(labels.Set(pod.Labels)) {
			endpoints = append(endpoints, discoveryv1.Endpoint{TargetRef: &corev1.ObjectReference{Name: pod.Name, UID: pod.UID}})
		}
	}
	slices.SortFunc(endpoints, func(a, b discoveryv1.Endpoint) int { return cmp.Compare(a.TargetRef.Name, b.TargetRef.Name) })
	ref := cluster.Ref{Kind: cluster.KindEndpointSlice, Namespace: service.Namespace, Name: service.Name}
	if stored, exists := s.Get(ref).(*discoveryv1.EndpointSlice); exists {
		if !equality.Semantic.DeepEqual(stored.Endpoints, endpoints) {
			edit(s, stored, func(slice *discoveryv1.EndpointSlice) { slice.Endpoints = endpoints })
		}
		return
	}
	s.store(nil, &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: ref.Namespace, Name: ref.Name, UID: s.nextUID(), CreationTimestamp: s.timestamp(),
			Labels: map[string]string{
				discoveryv1.LabelServiceName: service.Name, cluster.SplitLabel: service.Labels[cluster.SplitLabel],
			},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Service", Name: service.Name, UID: service.UID}},
		},
		Endpoints: endpoints,
	})
}
