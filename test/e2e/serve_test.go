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

// member is one copy of "muster run".
type member struct {
	*harness.Running
	address string
}

func startMember(t *testing.T, c *harness.Cluster, controllers string, args ...string) member {
	t.Helper()
	m := member{address: harness.FreeAddress(t)}
	m.Running = c.StartMuster(controllers, append(args, "--metrics-address", m.address)...)
	m.shows(t, "/readyz", "ok")
	return m
}

func (m member) get(t *testing.T, path string) (string, error) {
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+m.address+path, nil)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	return string(page), err
}

// shows waits until a page has all that is wanted.
func (m member) shows(t *testing.T, path string, wanted ...string) {
	t.Helper()
	harness.Eventually(t, func() error {
		page, err := m.get(t, path)
		for _, want := range wanted {
			if !strings.Contains(page, want) {
				return fmt.Errorf("%s lacks %q:\n%s", path, want, page)
			}
		}
		return err
	})
}

func leads(lease string, status int) string {
	return fmt.Sprintf("leader_election_master_status{name=%q} %d", lease, status)
}

func TestAStandbyTakesOver(t *testing.T) {
	t.Parallel()
	c := harness.Up(t, "--bare")
	c.StartKubelets()
	// A Lease that outlasts the test shows that a clean exit does not wait for it.
	first := startMember(t, c, "*,-scheduler", "--leader-elect-lease-duration=1h")
	first.shows(t, "/metrics", leads("muster-controllers", 1))
	first.shows(t, "/debug/pprof/", "not found")
	second := startMember(t, c, "*", quickElection...)
	second.shows(t, "/metrics", leads("muster-controllers", 0), leads("kube-scheduler", 1))

	c.Muster("node", "add", "--count", "3")
	release := func(image string, status int) {
		t.Helper()
		requireStatus(t, c, status, stepped("Deployment", "web", "replicas: 4", `muster.dev/steps: "1, pause"`, image), "muster apply -f -")
	}
	release("nginx:1", 0)
	release("nginx:2", 4)
	first.shows(t, "/metrics", `muster_rollout_steps_total{kind="Deployment",namespace="default"} 2`, `workqueue_depth{name="deployment"}`, `rest_client_requests_total{code="201"`)
	second.shows(t, "/metrics", `scheduler_schedule_attempts_total{profile="default-scheduler",result="scheduled"} 5`)
	before := c.Get("pods", uidPath)

	_ = first.Process.Signal(syscall.SIGTERM)
	second.shows(t, "/metrics", leads("muster-controllers", 1))
	third := startMember(t, c, "*", quickElection...)
	c.Expect("pods", uidPath, before...)

	// A leader that stalls is replaced, and stands by when it comes round.
	_ = second.Process.Signal(syscall.SIGSTOP)
	t.Cleanup(func() { _ = second.Process.Signal(syscall.SIGCONT) })
	third.shows(t, "/metrics", leads("muster-controllers", 1), leads("kube-scheduler", 1))
	c.Muster("rollout", "abort", "deploy/web")
	_ = second.Process.Signal(syscall.SIGCONT)
	second.shows(t, "/metrics", leads("muster-controllers", 0), leads("kube-scheduler", 0))
	third.shows(t, "/metrics", `muster_rollout_aborts_total{kind="Deployment",namespace="default"} 1`)
	c.Expect("pods", imagePath, times(4, "nginx:1")...)
}
