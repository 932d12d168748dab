package apiserver

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// namespace returns a namespace, or nil if the server does not have it.
func (s *Server) namespace(name string) *corev1.Namespace {
	namespace, _ := s.Get(cluster.Ref{Kind: cluster.KindNamespace, Name: name}).(*corev1.Namespace)
	return namespace
}

// admitNamespaceLifecycle refuses every object in a namespace that is being deleted. A namespace that the server
// does not have is taken to exist.
func admitNamespaceLifecycle(s *Server, object cluster.APIObject) error {
	if namespace := s.namespace(object.GetNamespace()); namespace != nil && namespace.DeletionTimestamp != nil {
		return fmt.Errorf("unable to create new content in namespace %s because it is being terminated", namespace.Name)
	}
	return nil
}
