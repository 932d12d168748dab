package e2e

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/muster-k8s/muster/test/harness"
)

// replica is one process of "muster run", with the address of its metrics and health endpoints.
type replica struct {
	*harness.RunningProgram
	address string
}

// startReplica starts "muster run" and waits until it is ready.
func startReplica(t *testing.T, cluster *harness.Cluster, controllers string, args ...string) replica {
	t.Helper()
	started := replica{address: harness.FreeAddress(t)}
	started.RunningProgram = cluster.StartMuster(controllers, append(args, "--metrics-address", started.address)...)
	started.awaitPage(t, "/readyz", "ok")
	return started
}

func (r replica) get(t *testing.T, path string) (string, error) {
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+r.address+path, nil)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	return string(page), err
}

// awaitPage waits until the page at an HTTP path contains each of the wanted strings.
func (r replica) awaitPage(t *testing.T, path string, wanted ...string) {
	t.Helper()
	harness.Eventually(t, func() error {
		page, err := r.get(t, path)
		for _, want := range wanted {
			if !strings.Contains(page, want) {
				return fmt.Errorf("%s lacks %q:\n%s", path, want, page)
			}
		}
		return err
	})
}

// leaderMetric returns the line of /metrics that says whether a replica holds a Lease (1) or not (0).
func leaderMetric(lease string, status int) string {
	return fmt.Sprintf("leader_election_master_status{name=%q} %d", lease, status)
}

func TestAStandbyTakesOverFromTheLeader(t *testing.T) {
	t.Parallel()
	cluster := harness.Up(t, "--bare")
	cluster.StartKubelets()
	// This Lease lasts longer than the test, so a takeover shows that the leader releases it on a clean exit.
	first := startReplica(t, cluster, "*,-scheduler", "--leader-elect-lease-duration=1h")
	first.awaitPage(t, "/metrics", leaderMetric("muster-controllers", 1))
	first.awaitPage(t, "/debug/pprof/", "not found")
	second := startReplica(t, cluster, "*", fastLeaderElection...)
	second.awaitPage(t, "/metrics", leaderMetric("muster-controllers", 0), leaderMetric("kube-scheduler", 1))

	cluster.Muster("node", "add", "--count", "3")
	release := func(image string, exitCode int) {
		t.Helper()
		manifest := annotatedWorkload("Deployment", "web", "replicas: 4", `muster.dev/steps: "1, pause"`, image)
		requireExitCode(t, cluster, exitCode, manifest, "muster apply -f -")
	}
	release("nginx:1", 0)
	release("nginx:2", harness.ExitPaused)
	first.awaitPage(t, "/metrics",
		`muster_rollout_steps_total{kind="Deployment",namespace="default"} 2`, `workqueue_depth{name="deployment"}`,
		`rest_client_requests_total{code="201"`)
	second.awaitPage(t, "/metrics", `scheduler_schedule_attempts_total{profile="default-scheduler",result="scheduled"} 5`)
	before := cluster.Get("pods", uidPath)

	_ = first.Process.Signal(syscall.SIGTERM)
	second.awaitPage(t, "/metrics", leaderMetric("muster-controllers", 1))
	third := startReplica(t, cluster, "*", fastLeaderElection...)
	cluster.Expect("pods", uidPath, before...)

	// A leader that freezes is replaced, and becomes a standby when it resumes.
	_ = second.Process.Signal(syscall.SIGSTOP)
	t.Cleanup(func() { _ = second.Process.Signal(syscall.SIGCONT) })
	third.awaitPage(t, "/metrics", leaderMetric("muster-controllers", 1), leaderMetric("kube-scheduler", 1))
	cluster.Muster("rollout", "abort", "deploy/web")
	_ = second.Process.Signal(syscall.SIGCONT)
	second.awaitPage(t, "/metrics", leaderMetric("muster-controllers", 0), leaderMetric("kube-scheduler", 0))
	third.awaitPage(t, "/metrics", `muster_rollout_aborts_total{kind="Deployment",namespace="default"} 1`)
	cluster.Expect("pods", imagePath, repeat(4, "nginx:1")...)
}
