package sim_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/driver/sim"
	"github.com/muster-k8s/muster/internal/driver/sim/apiserver"
)

// No kubelet runs here, so a deleted pod stays as it does on a lost node, until it is deleted without a grace period.
func TestAQuotaCountsATerminatingPodForTwoGracePeriods(t *testing.T) {
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 0))
		now := sim.Epoch
		server := apiserver.New(func() time.Time { return now }, func(apiserver.Event) {})
		mustDo := func(write effect.Write) {
			if _, err := server.Do(&write); err != nil {
				t.Fatalf("seed %d: %v", seed, err)
			}
		}
		quota := &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "q"}}
		quota.Spec.Hard = corev1.ResourceList{"pods": resource.MustParse("100"), "count/pods": resource.MustParse("100")}
		mustDo(effect.Create(quota))

		// countsUntil has the last moment at which each pod that exists is to count.
		countsUntil := map[string]time.Time{}
		for range 200 {
			name := fmt.Sprint("pod-", random.IntN(8))
			pod := server.Get(cluster.Ref{Kind: cluster.KindPod, Namespace: "default", Name: name})
			switch {
			case random.IntN(2) == 0:
				now = now.Add(time.Duration(random.IntN(20)) * time.Second)
			case pod == nil:
				spec := corev1.PodSpec{NodeName: "lost", Containers: []corev1.Container{{Name: "app", Image: "v1"}}}
				mustDo(effect.Create(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}, Spec: spec}))
				countsUntil[name] = now.AddDate(1, 0, 0)
			case pod.GetDeletionTimestamp() == nil:
				write := effect.Delete(pod)
				write.GraceSeconds = new(1 + random.Int64N(30))
				mustDo(write)
				countsUntil[name] = now.Add(2 * time.Duration(*write.GraceSeconds) * time.Second)
			default:
				write := effect.Delete(pod)
				write.GraceSeconds = new(int64(0))
				mustDo(write)
				delete(countsUntil, name)
			}
			// A pod may be released and removed between two readings.
			if random.IntN(3) > 0 {
				continue
			}
			counted := 0
			for _, until := range countsUntil {
				if !now.After(until) {
					counted++
				}
			}
			used := server.QuotaStatus(quota).Used
			got := fmt.Sprint(used.Pods(), " of ", new(used["count/pods"]))
			if want := fmt.Sprint(counted, " of ", len(countsUntil)); got != want {
				t.Fatalf("seed %d: after %s, the quota counts %s pods, want %s", seed, now.Sub(sim.Epoch), got, want)
			}
		}
	}
}
