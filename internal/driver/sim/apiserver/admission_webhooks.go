package apiserver

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// admitWebhooks calls Server.Webhooks. The real server calls webhooks after its own mutating plugins, and then runs
// those again if the pod has changed, so that a sidecar gets a LimitRange's defaults. Calling them first has that effect.
func admitWebhooks(s *Server, pod *corev1.Pod) error {
	if s.Webhooks == nil {
		return nil
	}
	if err := s.Webhooks(pod); err != nil {
		return err
	}
	SetDefaults(pod)
	return nil
}

// DryRun returns a new object as admission would leave it, and stores nothing. It goes on after a refusal, so the
// object has every rule's changes. The error is the first refusal.
func (s *Server) DryRun(submitted cluster.APIObject) (cluster.APIObject, error) {
	object := submitted.DeepCopyObject().(cluster.APIObject)
	SetDefaults(object)
	var refusal error
	for _, rule := range admissionRules {
		refusal = cmp.Or(refusal, rule(s, object))
	}
	return object, refusal
}
