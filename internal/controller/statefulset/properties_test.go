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

const claims = "claims=[{metadata: {name: data}, spec: {storageClassName: disk, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]"

func ordinalOf(name string) int {
	ordinal, _ := strconv.Atoi(name[strings.LastIndexByte(name, '-')+1:])
	return ordinal
}

func isReady(pod *corev1.Pod) bool { return new(cluster.Compactor).Pod(pod).Ready }

// A set is scaled and updated at random moments, while watches lag, answers are lost and
// the engine restarts. Order, identity and claims are checked after every write.
func TestOrderIdentityAndClaimsHold(t *testing.T) {
	transcript.Check(t, 100, func(t *rapid.T, s *transcript.Session, run func(string, ...any)) {
		ordered := rapid.Bool().Draw(t, "ordered")
		policy := map[bool]string{true: "OrderedReady", false: "Parallel"}[ordered]
		whenScaled := rapid.SampledFrom([]string{"Retain", "Delete"}).Draw(t, "whenScaled")
		replicas := rapid.IntRange(1, 5).Draw(t, "replicas")
		fewest := replicas
		s.OnChange = func(event apiserver.Event) {
			name, ordinal := event.Object.GetName(), ordinalOf(event.Object.GetName())
			if event.Kind == cluster.KindClaim && event.Object.GetDeletionTimestamp() != nil && (whenScaled == "Retain" || ordinal < fewest) {
				t.Fatalf("claim %s was deleted", name)
			}
			pod, isPod := event.Object.(*corev1.Pod)
			if !isPod || pod.Spec.NodeName != "" || pod.DeletionTimestamp != nil || len(pod.Status.Conditions) > 0 {
				return
			}
			// The pod has just been created.
			claim := s.Sim.API.Get(cluster.Ref{Kind: cluster.KindClaim, Namespace: pod.Namespace, Name: "data-" + name})
			if pod.Spec.Hostname != name || pod.Labels[appsv1.PodIndexLabel] != fmt.Sprint(ordinal) || claim == nil || claim.GetDeletionTimestamp() != nil {
				t.Fatalf("%s was made with hostname %q, labels %v and claim %v", name, pod.Spec.Hostname, pod.Labels, claim)
			}
			for lower := 0; ordered && lower < ordinal; lower++ {
				before, _ := s.Sim.API.Get(cluster.Ref{Kind: cluster.KindPod, Namespace: pod.Namespace, Name: fmt.Sprint("db-", lower)}).(*corev1.Pod)
				if before == nil || before.DeletionTimestamp != nil || !isReady(before) {
					t.Fatalf("%s was made before db-%d was ready", name, lower)
				}
			}
		}
		run("nodes 3\napply sc/disk\napply sts/db replicas=%d policy=%s retention={whenScaled: %s} ready-after=%ds stop-after=%ds %s",
			replicas, policy, whenScaled, rapid.IntRange(0, 2).Draw(t, "ready"), rapid.IntRange(0, 2).Draw(t, "stop"), claims)
		image := 1
		for range rapid.IntRange(1, 4).Draw(t, "edits") {
			transcript.Disturb(t, run, "pod", "sts", "controllerrevision")
			replicas, image = rapid.IntRange(0, 5).Draw(t, "replicas"), rapid.IntRange(1, 3).Draw(t, "image")
			fewest = min(fewest, replicas)
			run("apply sts/db replicas=%d image=v%d", replicas, image)
		}
		run("settle")
		db := transcript.Workloads(s.Sim.API)[0]
		if got := db.Count(fmt.Sprint("v", image), s.Sim.Now()); got.Available != replicas || len(db.Pods) != replicas {
			t.Fatalf("it ended with %+v among %d pods", got, len(db.Pods))
		}
	})
}

func TestUpdatesGoDownwardsWithinMaxUnavailable(t *testing.T) {
	transcript.Check(t, 100, func(t *rapid.T, s *transcript.Session, run func(string, ...any)) {
		replicas, limit := rapid.IntRange(1, 7).Draw(t, "replicas"), rapid.IntRange(1, 3).Draw(t, "maxUnavailable")
		partition := rapid.IntRange(0, replicas).Draw(t, "partition")
		run("nodes 3\napply sts/db replicas=%d policy=%s maxUnavailable=%d partition=%d minReady=%d ready-after=2s stop-after=1s\nsettle",
			replicas, rapid.SampledFrom([]string{"OrderedReady", "Parallel"}).Draw(t, "policy"), limit, partition, rapid.IntRange(0, 2).Draw(t, "minReady"))
		s.OnChange = func(event apiserver.Event) {
			if event.Kind != cluster.KindPod {
				return
			}
			db := transcript.Workloads(s.Sim.API)[0]
			if count := db.Count("", s.Sim.Now()); count.Available < replicas-limit {
				t.Fatalf("only %d of %d pods are available", count.Available, replicas)
			}
			if event.Object.GetDeletionTimestamp() == nil {
				return
			}
			leaving := ordinalOf(event.Object.GetName())
			for _, pod := range db.Pods {
				if leaving < partition || ordinalOf(pod.Name) > leaving+limit-1 && pod.DeletionTimestamp == nil && pod.Spec.Containers[0].Image == "v1" {
					t.Fatalf("db-%d went out of turn", leaving)
				}
			}
		}
		run("apply sts/db image=v2")
		transcript.Disturb(t, run, "pod", "sts", "controllerrevision")
		run("settle")
		if got := transcript.Workloads(s.Sim.API)[0].Count("v2", s.Sim.Now()); got.Available != replicas-partition {
			t.Fatalf("it ended with %+v", got)
		}
	})
}
