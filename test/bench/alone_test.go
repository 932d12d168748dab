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

// BenchmarkGrowth creates pods on 1,000 nodes. During the one large Deployment it also times small ones.
func BenchmarkGrowth(b *testing.B) {
	running := func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning }
	for _, load := range []struct{ deployments, replicas int }{{30, 100}, {300, 100}, {100, 100}, {1, 10_000}} {
		b.Run(fmt.Sprint(load.deployments, "x", load.replicas), func(b *testing.B) {
			r := newRig(b, muster, 1000)
			var waits []time.Duration
			spent := r.measure(func() {
				r.createDeployments("web", load.deployments, load.replicas)
				for i := 0; load.deployments == 1 && i < 5; i++ {
					time.Sleep(3 * time.Second) // to spread them over the burst
					waits = append(waits, r.untilPod(fmt.Sprint("small-", i), running))
				}
			})
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(1e6*spent.cpu/float64(load.deployments*load.replicas), "CPU-µs/pod")
			b.ReportMetric(spent.wall.Seconds(), "s")
			b.ReportMetric(spent.peakMiB, "peak-MiB")
			if len(waits) > 0 {
				b.ReportMetric(slices.Max(waits).Seconds(), "s/slowest-small-one")
			}
		})
	}
}

// BenchmarkUp sets "muster up" beside the start of its API server alone.
func BenchmarkUp(b *testing.B) {
	var whole, server []time.Duration
	for range 5 {
		c, start := harness.NewCluster(b), time.Now()
		c.Up()
		whole = append(whole, time.Since(start))
		c.Muster("down", "--dir", c.Dir)
		server = append(server, startOfAPIServer(b, c.Shell))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(whole).Seconds(), "s/up")
	b.ReportMetric(median(server).Seconds(), "s/API-server")
	b.ReportMetric(median(whole).Seconds()/median(server).Seconds(), "ratio")
}

func startOfAPIServer(b *testing.B, shell *harness.Shell) time.Duration {
	command := shell.Command(b.Context(), "muster-apiserver", "--dir", filepath.Join(shell.Home, "alone"))
	output, err := command.StdoutPipe()
	start := time.Now()
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		b.Fatal(err)
	}
	defer func() { _, _ = command.Process.Kill(), command.Wait() }()
	if report, err := bufio.NewReader(output).ReadString('\n'); !strings.Contains(report, `"server"`) {
		b.Fatal(report, err)
	}
	return time.Since(start)
}
