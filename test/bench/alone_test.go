package bench

import (
	"bufio"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/test/harness"
)

// BenchmarkGrowth measures how Muster's cost grows with the number of pods, on 1,000 nodes. While the single
// large Deployment is created, it also measures how long a new Deployment of one pod takes to run.
func BenchmarkGrowth(b *testing.B) {
	isRunning := func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning }
	for _, load := range []struct{ deployments, replicas int }{{30, 100}, {300, 100}, {100, 100}, {1, 10_000}} {
		b.Run(fmt.Sprint(load.deployments, "x", load.replicas), func(b *testing.B) {
			cluster := newBenchCluster(b, muster, 1000)
			var smallLatencies []time.Duration
			spent := cluster.measure(func() {
				cluster.createDeployments("web", load.deployments, load.replicas)
				for i := 0; load.deployments == 1 && i < 5; i++ {
					time.Sleep(3 * time.Second) // This spreads the small Deployments over the time that the large one takes.
					smallLatencies = append(smallLatencies, cluster.timeUntilPod(fmt.Sprint("small-", i), isRunning))
				}
			})
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(1e6*spent.cpu/float64(load.deployments*load.replicas), "CPU-µs/pod")
			b.ReportMetric(spent.wall.Seconds(), "s")
			b.ReportMetric(spent.peakMiB, "peak-MiB")
			if len(smallLatencies) > 0 {
				b.ReportMetric(slices.Max(smallLatencies).Seconds(), "s/slowest-small-one")
			}
		})
	}
}

// BenchmarkUp compares the time that "muster up" takes with the time that its API server alone takes to
// start.
func BenchmarkUp(b *testing.B) {
	var upTimes, serverTimes []time.Duration
	for range 5 {
		cluster := harness.NewCluster(b)
		start := time.Now()
		cluster.Up()
		upTimes = append(upTimes, time.Since(start))
		cluster.Muster("down", "--dir", cluster.Dir)
		serverTimes = append(serverTimes, timeAPIServerStart(b, cluster.Shell))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(upTimes).Seconds(), "s/up")
	b.ReportMetric(median(serverTimes).Seconds(), "s/API-server")
	b.ReportMetric(median(upTimes).Seconds()/median(serverTimes).Seconds(), "ratio")
}

func timeAPIServerStart(b *testing.B, shell *harness.Shell) time.Duration {
	command := shell.Command(b.Context(), "muster-apiserver", "--dir", filepath.Join(shell.Home, "alone"))
	output, err := command.StdoutPipe()
	if err != nil {
		b.Fatal(err)
	}
	start := time.Now()
	if err := command.Start(); err != nil {
		b.Fatal(err)
	}
	defer func() {
		_ = command.Process.Kill()
		_ = command.Wait()
	}()
	if report, err := bufio.NewReader(output).ReadString('\n'); !strings.Contains(report, `"server"`) {
		b.Fatal(report, err)
	}
	return time.Since(start)
}
