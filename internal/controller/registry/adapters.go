package registry

import (
	"github.com/muster-k8s/muster/internal/controller/daemonset"
	"github.com/muster-k8s/muster/internal/controller/deployment"
	"github.com/muster-k8s/muster/internal/controller/replicaset"
	"github.com/muster-k8s/muster/internal/controller/statefulset"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// adapters has an entry for each kind of workload.
var adapters = []workload.Adapter{
	deployment.Adapter{},
	statefulset.Adapter{},
	daemonset.Adapter{},
	replicaset.NewAdapter(cluster.KindReplicaSet),
	replicaset.NewAdapter(cluster.KindReplicationController),
}

// AdapterFor returns the adapter for a kind, or nil if it is not a kind of workload.
func AdapterFor(kind cluster.Kind) workload.Adapter {
	for _, adapter := range adapters {
		if adapter.Kind() == kind {
			return adapter
		}
	}
	return nil
}

// SpecOf returns the spec of a workload. It panics if the object is not a workload.
func SpecOf(object cluster.Object) workload.Spec {
	return AdapterFor(cluster.KindOf(object)).Spec(object)
}
