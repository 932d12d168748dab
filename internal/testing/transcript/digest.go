package transcript

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/driver/sim/apiserver"
)

// digestFields lists the kinds that Digest describes and, as paths of the "get" command, the fields that must
// be the same under both drivers. Times, UIDs, pod names, the choice of node and the number of intermediate
// writes may differ. digestDetails adds what a path cannot express.
var digestFields = map[cluster.Kind][]string{
	cluster.KindNode:                  {"labels", "taints", "conditions"},
	cluster.KindDeployment:            {"annotations", "spec", "status", "conditions"},
	cluster.KindReplicaSet:            {"metadata.name", "labels", "annotations", "owners", "spec", "status", "conditions"},
	cluster.KindReplicationController: {"labels", "spec", "status", "conditions"},
	cluster.KindStatefulSet:           {"spec.updateStrategy", "retention", "spec.template", "status"},
	cluster.KindDaemonSet:             {"annotations", "spec", "status"},
	cluster.KindControllerRevision:    {"labels", "owners", "revision"},
	cluster.KindClaim:                 {"labels", "owners", "status.phase", "spec.storageClassName"},
	cluster.KindDisruptionBudget:      {"status"},
	cluster.KindResourceQuota:         {"spec"},
	cluster.KindPod: {
		"labels.controller-revision-hash", "spec.hostname", "owners", "status.phase", "conditions", "spec.tolerations",
		"spec.priority", "spec.priorityClassName", "spec.preemptionPolicy", "spec.overhead", "spec.nodeSelector", "spec.resources",
	},
}

// Digest describes a cluster in a form that is equal for a simulated and a real cluster in the same state.
func Digest(store Store) string {
	var entries []string
	for kind, paths := range digestFields {
		for _, object := range store.List(kind) {
			object = withRelativeGeneration(object)
			lines := []string{kind.Short() + "/" + alias(object)}
			lines = append(lines, digestDetails(store, object)...)
			for _, path := range paths {
				lines = append(lines, field(object, path))
			}
			entries = append(entries, strings.Join(lines, "\n    "))
		}
	}
	slices.Sort(entries)
	return strings.Join(entries, "\n")
}

// withRelativeGeneration makes a ReplicaSet's observedGeneration relative to its generation. The generation
// counts how often a Deployment has resized the ReplicaSet, which depends on timing.
func withRelativeGeneration(object cluster.APIObject) cluster.APIObject {
	rs, isReplicaSet := object.(*appsv1.ReplicaSet)
	if !isReplicaSet {
		return object
	}
	rs = rs.DeepCopy()
	rs.Status.ObservedGeneration -= rs.Generation
	return rs
}

func digestDetails(store Store, object cluster.APIObject) []string {
	var lines []string
	switch object := object.(type) {
	case *corev1.Pod:
		lines = append(lines, ImageOf(object)+" "+podState(object))
		for _, container := range slices.Concat(object.Spec.InitContainers, object.Spec.Containers) {
			resources := container.Resources
			lines = append(lines, fmt.Sprintf("container %s requests=%s limits=%s",
				container.Name, nonZeroAmounts(resources.Requests), nonZeroAmounts(resources.Limits)))
		}
	case *appsv1.ReplicaSet:
		for _, condition := range object.Status.Conditions {
			if condition.Type == appsv1.ReplicaSetReplicaFailure {
				lines = append(lines, withoutPodName(condition.Message))
			}
		}
	case *appsv1.Deployment:
		for _, condition := range object.Status.Conditions {
			if condition.Type == appsv1.DeploymentReplicaFailure {
				lines = append(lines, withoutPodName(condition.Message))
			}
		}
	case *corev1.ResourceQuota:
		status := quotaStatus(store, object)
		lines = append(lines, "hard="+nonZeroAmounts(status.Hard), "used="+nonZeroAmounts(status.Used))
	}
	return lines
}

// quotaStatus returns the limits that admission enforces, and the usage that it counts. A real server reads
// both from the status, so a comparison also waits for the resource quota controller to write that.
func quotaStatus(store Store, quota *corev1.ResourceQuota) corev1.ResourceQuotaStatus {
	if server, simulated := store.(*apiserver.Server); simulated {
		return server.QuotaStatus(quota)
	}
	return quota.Status
}

// nonZeroAmounts formats a list in the order of its names. An amount of zero is the same as none.
func nonZeroAmounts(list corev1.ResourceList) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(list)) {
		if amount := list[name]; !amount.IsZero() {
			parts = append(parts, fmt.Sprintf("%s:%s", name, &amount))
		}
	}
	return "{" + strings.Join(parts, ",") + "}"
}

// refusedPodName matches the start of the API server's message for a refused pod.
var refusedPodName = regexp.MustCompile(`^(pods|Pod) "[^"]*"`)

func withoutPodName(message string) string { return refusedPodName.ReplaceAllString(message, "$1") }
