package transcript

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// digestFields are what must be the same under both drivers. Times, UIDs, pod names,
// the choice of node and the number of steps taken may differ.
var digestFields = map[cluster.Kind][]string{
	cluster.KindNode:                  {"labels", "taints", "conditions"},
	cluster.KindDeployment:            {"annotations", "spec", "status", "conditions"},
	cluster.KindReplicaSet:            {"metadata.name", "labels", "annotations", "owners", "spec", "status", "conditions"},
	cluster.KindReplicationController: {"labels", "spec", "status", "conditions"},
	cluster.KindStatefulSet:           {"spec.updateStrategy", "retention", "spec.template", "status"},
	cluster.KindDaemonSet:             {"annotations", "spec", "status"},
	cluster.KindControllerRevision:    {"labels", "owners", "revision"},
	cluster.KindClaim:                 {"labels", "owners", "status.phase", "spec.storageClassName"},
	cluster.KindPod:                   {"labels.controller-revision-hash", "spec.hostname", "owners", "status.phase", "conditions", "spec.tolerations", "spec.priority"},
}

// Digest describes a cluster in a form that can be compared with another's.
func Digest(store Store) string {
	var lines []string
	for kind, paths := range digestFields {
		for _, object := range store.List(kind) {
			if rs, ok := object.(*appsv1.ReplicaSet); ok {
				rs = rs.DeepCopy()
				rs.Status.ObservedGeneration -= rs.Generation
				object = rs
			}
			line := kind.Short() + "/" + alias(object)
			if pod, ok := object.(*corev1.Pod); ok {
				line += " " + ImageOf(pod) + " " + podState(pod)
			}
			for _, path := range paths {
				line += "\n    " + field(object, path)
			}
			lines = append(lines, line)
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}
