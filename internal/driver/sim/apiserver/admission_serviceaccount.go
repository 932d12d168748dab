package apiserver

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// DefaultServiceAccount is the account of a pod that names none. Stock's controller keeps it in every namespace, so
// it is taken to exist whether or not the server has it.
const DefaultServiceAccount = "default"

// admitServiceAccount refuses a pod whose service account does not exist. The plugin also adds a token volume and
// image pull secrets, which nothing in a simulation reads.
func admitServiceAccount(s *Server, pod *corev1.Pod) error {
	name := pod.Spec.ServiceAccountName
	if name == "" || name == DefaultServiceAccount || s.Assume.Unlisted[cluster.KindServiceAccount] {
		return nil
	}
	if s.Get(cluster.Ref{Kind: cluster.KindServiceAccount, Namespace: pod.Namespace, Name: name}) == nil {
		return fmt.Errorf("error looking up service account %s/%s: serviceaccount %q not found", pod.Namespace, name, name)
	}
	return nil
}

func isDefaultServiceAccount(object cluster.APIObject) bool {
	account, isAccount := object.(*corev1.ServiceAccount)
	return isAccount && account.Name == DefaultServiceAccount
}
