package statefulset_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/driver/sim/apiserver"
	"github.com/muster-k8s/muster/internal/testing/transcript"
)

// claimTemplates is the argument of the transcript command "apply" that gives each pod a claim named data-POD.
const claimTemplates = "claims=[{metadata: {name: data}, " +
	"spec: {storageClassName: disk, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]"

func ordinalOf(name string) int {
	ordinal, _ := strconv.Atoi(name[strings.LastIndexByte(name, '-')+1:])
	return ordinal
}

func isReady(pod *corev1.Pod) bool { return new(cluster.Compactor).Pod(pod).Ready }

// isNew reports whether nothing has happened to the pod since it was created.
func isNew(pod *corev1.Pod) bool {
	return pod.Spec.NodeName == "" && pod.DeletionTimestamp == nil && len(pod.Status.Conditions) == 0
}

// checkIdentity fails the test unless a new pod has its hostname, its index label and a usable claim.
func checkIdentity(t *rapid.T, session *transcript.Session, pod *corev1.Pod) {
	claim := session.Sim.API.Get(cluster.Ref{Kind: cluster.KindClaim, Namespace: pod.Namespace, Name: "data-" + pod.Name})
	hasClaim := claim != nil && claim.GetDeletionTimestamp() == nil
	hasIdentity := pod.Spec.Hostname == pod.Name && pod.Labels[appsv1.PodIndexLabel] == strconv.Itoa(ordinalOf(pod.Name))
	if !hasIdentity || !hasClaim {
		t.Fatalf("%s was created with hostname %q, labels %v and claim %v", pod.Name, pod.Spec.Hostname, pod.Labels, claim)
	}
}

// checkLowerPodsAreReady fails the test unless every ordinal below a new pod's has a ready pod.
func checkLowerPodsAreReady(t *rapid.T, session *transcript.Session, pod *corev1.Pod) {
	for ordinal := range ordinalOf(pod.Name) {
		ref := cluster.Ref{Kind: cluster.KindPod, Namespace: pod.Namespace, Name: fmt.Sprint("db-", ordinal)}
		lower, _ := session.Sim.API.Get(ref).(*corev1.Pod)
		if lower == nil || lower.DeletionTimestamp != nil || !isReady(lower) {
			t.Fatalf("%s was created before %s was ready", pod.Name, ref.Name)
		}
	}
}

// A StatefulSet is scaled and updated at random moments, while watches lag, responses are lost and
// the engine restarts. The order of creation, each pod's identity and the retention of claims are
// checked after every write.
func TestPodsKeepTheirOrderIdentityAndClaims(t *testing.T) {
	transcript.Check(t, 100, func(t *rapid.T, session *transcript.Session, run func(string, ...any)) {
		ordered := rapid.Bool().Draw(t, "ordered")
		policy := "Parallel"
		if ordered {
			policy = "OrderedReady"
		}
		whenScaled := rapid.SampledFrom([]string{"Retain", "Delete"}).Draw(t, "whenScaled")
		replicas := rapid.IntRange(1, 5).Draw(t, "replicas")
		fewestReplicas := replicas
		session.OnChange = func(event apiserver.Event) {
			name := event.Object.GetName()
			claimDeleted := event.Kind == cluster.KindClaim && event.Object.GetDeletionTimestamp() != nil
			mustBeRetained := whenScaled == "Retain" || ordinalOf(name) < fewestReplicas
			if claimDeleted && mustBeRetained {
				t.Fatalf("claim %s was deleted", name)
			}
			pod, isPod := event.Object.(*corev1.Pod)
			if !isPod || !isNew(pod) {
				return
			}
			checkIdentity(t, session, pod)
			if ordered {
				checkLowerPodsAreReady(t, session, pod)
			}
		}
		readyAfter := rapid.IntRange(0, 2).Draw(t, "ready")
		stopAfter := rapid.IntRange(0, 2).Draw(t, "stop")
		run("nodes 3\napply sc/disk\n"+
			"apply sts/db replicas=%d policy=%s retention={whenScaled: %s} ready-after=%ds stop-after=%ds %s",
			replicas, policy, whenScaled, readyAfter, stopAfter, claimTemplates)

		image := 1
		edits := rapid.IntRange(1, 4).Draw(t, "edits")
		for range edits {
			transcript.Disturb(t, run, "pod", "sts", "controllerrevision")
			replicas = rapid.IntRange(0, 5).Draw(t, "replicas")
			image = rapid.IntRange(1, 3).Draw(t, "image")
			fewestReplicas = min(fewestReplicas, replicas)
			run("apply sts/db replicas=%d image=v%d", replicas, image)
		}

		run("settle")
		db := transcript.Workloads(session.Sim.API)[0]
		got := db.Count(fmt.Sprint("v", image), session.Sim.Now())
		if got.Available != replicas || len(db.Pods) != replicas {
			t.Fatalf("the StatefulSet ended with %+v among %d pods", got, len(db.Pods))
		}
	})
}

func TestUpdatesGoDownToThePartitionWithinMaxUnavailable(t *testing.T) {
	transcript.Check(t, 100, func(t *rapid.T, session *transcript.Session, run func(string, ...any)) {
		replicas := rapid.IntRange(1, 7).Draw(t, "replicas")
		maxUnavailable := rapid.IntRange(1, 3).Draw(t, "maxUnavailable")
		partition := rapid.IntRange(0, replicas).Draw(t, "partition")
		policy := rapid.SampledFrom([]string{"OrderedReady", "Parallel"}).Draw(t, "policy")
		minReady := rapid.IntRange(0, 2).Draw(t, "minReady")
		run("nodes 3\n"+
			"apply sts/db replicas=%d policy=%s maxUnavailable=%d partition=%d minReady=%d ready-after=2s stop-after=1s\nsettle",
			replicas, policy, maxUnavailable, partition, minReady)

		session.OnChange = func(event apiserver.Event) {
			if event.Kind != cluster.KindPod {
				return
			}
			db := transcript.Workloads(session.Sim.API)[0]
			if count := db.Count("", session.Sim.Now()); count.Available < replicas-maxUnavailable {
				t.Fatalf("only %d of %d pods are available", count.Available, replicas)
			}
			if event.Object.GetDeletionTimestamp() == nil {
				return
			}
			deleted := ordinalOf(event.Object.GetName())
			for _, pod := range db.Pods {
				// Up to maxUnavailable pods are deleted together, and their deletes can arrive in any order.
				inEarlierBatch := ordinalOf(pod.Name) >= deleted+maxUnavailable
				notYetUpdated := pod.DeletionTimestamp == nil && pod.Spec.Containers[0].Image == "v1"
				if deleted < partition || inEarlierBatch && notYetUpdated {
					t.Fatalf("db-%d was deleted out of turn", deleted)
				}
			}
		}
		run("apply sts/db image=v2")
		transcript.Disturb(t, run, "pod", "sts", "controllerrevision")

		run("settle")
		got := transcript.Workloads(session.Sim.API)[0].Count("v2", session.Sim.Now())
		if got.Available != replicas-partition {
			t.Fatalf("the StatefulSet ended with %+v", got)
		}
	})
}
