package bench

import (
	"flag"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/test/harness"
)

var churnPods = flag.Int("churn", 10_000, "how many pods come and go in BenchmarkChurn")

// BenchmarkChurn looks for leaks. It reports the heap size and the goroutines of "muster run", before and
// after many pods are created and deleted through a real API server.
func BenchmarkChurn(b *testing.B) {
	const perRound, warmUp = 500, 4
	cluster := harness.Up(b, "--bare")
	address := harness.FreeAddress(b)
	cluster.Start("muster", "run", "--kubeconfig", cluster.Kubeconfig(), "--controllers", "*,simnodes",
		"--metrics-address", address, "--profiling")
	cluster.Muster("node", "add", "--count=10")
	measure := func(when string) {
		// Wait until the queued events have been written, so that they do not count as a leak.
		(&benchCluster{Cluster: cluster, b: b}).countersWhenQuiet()
		get := func(path, pattern string) float64 {
			request, _ := http.NewRequestWithContext(b.Context(), http.MethodGet, "http://"+address+path, nil)
			response, err := http.DefaultClient.Do(request)
			if err != nil {
				b.Fatal(err)
			}
			defer response.Body.Close()
			page, _ := io.ReadAll(response.Body)
			number, _ := strconv.ParseFloat(string(regexp.MustCompile(pattern).FindSubmatch(page)[1]), 64)
			return number
		}
		b.ReportMetric(get("/debug/pprof/heap?gc=1&debug=1", `# HeapAlloc = (\d+)`)/(1<<20), "heap-MiB-"+when)
		b.ReportMetric(get("/metrics", `\ngo_goroutines (\d+)`), "goroutines-"+when)
	}
	await := func(name string, check func(pods, ready int32) bool) {
		harness.Eventually(b, func() error {
			current, err := cluster.Client.AppsV1().Deployments("default").Get(b.Context(), name, metav1.GetOptions{})
			if err != nil {
				return err
			}
			status := current.Status
			pods := status.Replicas + ptr.Deref(status.TerminatingReplicas, 0)
			if status.ObservedGeneration < current.Generation || !check(pods, status.ReadyReplicas) {
				return fmt.Errorf("%s: %+v", name, status)
			}
			return nil
		})
	}
	for b.Loop() {
		for round := range warmUp + *churnPods/perRound {
			if round == warmUp {
				measure("before")
			}
			name := fmt.Sprint("web-", round)
			cluster.Kubectl(fmt.Sprintf("create deployment %s --image=app --replicas=%d", name, perRound))
			await(name, func(_, ready int32) bool { return ready == perRound })
			cluster.Kubectl("scale --replicas=0 deploy/" + name)
			await(name, func(pods, _ int32) bool { return pods == 0 })
			cluster.Kubectl("delete deploy/" + name)
		}
		measure("after")
	}
}
