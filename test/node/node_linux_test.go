package node

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/muster-k8s/muster/test/harness"
)

// server returns a workload whose pods answer HTTP with their version. They go on
// for a while after they are told to stop, as any must that is to lose no request.
func server(kind, name, version, spec string) string {
	return fmt.Sprintf(`---
{apiVersion: apps/v1, kind: %s, metadata: {name: %s, annotations: {muster.dev/steps: "3, pause"}}, spec: {%[4]s selector: {matchLabels: {app: %[2]s}}, template: {
  metadata: {labels: {app: %[2]s}},
  spec: {terminationGracePeriodSeconds: 6, containers: [{name: app, image: "busybox:local",
    command: [/busybox, sh, -c, "echo serving %[3]s; echo %[3]s >index.html; exec /busybox httpd -f"],
    readinessProbe: {httpGet: {port: 80}, periodSeconds: 1, timeoutSeconds: 5}, lifecycle: {preStop: {sleep: {seconds: 5}}}}]}}}}
`, kind, name, version, spec)
}

// ask makes a connection of its own, so that kube-proxy picks a pod anew.
func ask(ctx context.Context) (version string, err error) {
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+nodeAddress+":30080/", nil)
	response, err := (&http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}).Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return strings.TrimSpace(string(body)), err
}

func TestRealContainers(t *testing.T) {
	release := harness.Releases(t)[0]
	c := harness.Up(t, "--bare", "--listen", "0.0.0.0:6443")
	join(t, c, release)

	// Nothing controls or schedules anything until Muster's own static pod does.
	kubeconfig := c.Write("/etc/muster/kubeconfig", read(t, c.Deploy("all")))
	if err := os.Chown(kubeconfig, 65532, 65532); err != nil {
		t.Fatal(err)
	}
	c.Write(staticPods+"/muster.yaml", c.Kubectl("kustomize "+harness.Root("deploy", "all", "pod")))
	c.Expect("pods -n kube-system", "{.metadata.name}:{..containerStatuses[0].ready}", "muster-"+nodeName+":true")
	c.Expect("nodes", "{.spec.taints}")

	t.Run("a canary gets its share of requests, and none fails", func(t *testing.T) { canary(t, c.In(t)) })
	t.Run("a DaemonSet and a StatefulSet, with logs and exec", func(t *testing.T) { otherKinds(t, c.In(t)) })
	t.Run("a second scheduler in a pod", func(t *testing.T) { secondScheduler(c.In(t)) })
	t.Run("the node's credentials are its own alone", func(t *testing.T) {
		for _, command := range []string{"get secrets -A", "get node other", "create deployment web --image=web"} {
			outcome := c.Try("", "kubectl", strings.Fields(command+" --kubeconfig "+nodeName+"/kubelet.kubeconfig")...)
			if !strings.Contains(outcome.Stderr, "forbidden") {
				t.Errorf("%s: %+v", command, outcome)
			}
		}
	})
}

func canary(t *testing.T, c *harness.Cluster) {
	const spec = "replicas: 10,"
	c.Kubectl("create service nodeport web --tcp=80 --node-port=30080")
	c.Run(server("Deployment", "web", "v1", spec), "muster", "apply", "-f", "-")
	harness.Eventually(t, func() error { _, err := ask(t.Context()); return err })
	// The kernel remembers a try that came before the Service had endpoints, and would refuse a later request from the same port.
	c.Run("", "/usr/sbin/conntrack", "--delete", "--proto", "tcp", "--dport", "30080")

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	failure, asked := make(chan error, 1), 0
	go func() {
		defer close(failure)
		for tick := time.Tick(10 * time.Millisecond); ctx.Err() == nil; <-tick {
			asked++
			if version, err := ask(t.Context()); version != "v1" && version != "v2" {
				failure <- fmt.Errorf("request %d got %q: %w", asked, version, err)
				return
			}
		}
	}()
	share := func(of string) (percent int) {
		for range 1000 {
			if version, _ := ask(t.Context()); version == of {
				percent++
			}
		}
		return percent / 10
	}
	if outcome := c.Try(server("Deployment", "web", "v2", spec), "muster", "apply", "-f", "-"); outcome.Status != 4 {
		t.Fatalf("the release is not resting at its pause: %+v", outcome)
	}
	c.Expect("deploy", "{.status.updatedReplicas}/{.status.replicas}/{.status.terminatingReplicas}", "3/10/0")
	// Five standard deviations.
	if percent := share("v2"); percent < 23 || percent > 37 {
		t.Errorf("3 pods of 10 answered %d%% of the requests", percent)
	} else {
		t.Logf("3 pods of 10 answered %d%% of 1,000 requests", percent)
	}

	c.Muster("rollout", "promote", "deploy/web")
	c.Kubectl("rollout status deploy/web")
	c.Expect("deploy", "{.status.updatedReplicas}/{.status.replicas}/{.status.terminatingReplicas}", "10/10/0")
	if percent := share("v2"); percent != 100 {
		t.Errorf("the new version answers %d%% of the requests", percent)
	}
	stop()
	if err := <-failure; err != nil {
		t.Error(err)
	}
	t.Logf("%d requests were made during the release", asked)
}

func otherKinds(t *testing.T, c *harness.Cluster) {
	for _, version := range []string{"v1", "v2"} {
		manifests := server("DaemonSet", "agent", version, "") + server("StatefulSet", "db", version, "replicas: 2,")
		c.Run(strings.ReplaceAll(manifests, "3, pause", "1"), "muster", "apply", "-f", "-")
	}
	for command, want := range map[string]string{
		"logs ds/agent":                        "serving v2",
		"exec db-1 -- /busybox cat index.html": "v2",
		"get --raw /api/v1/namespaces/default/pods/db-0/proxy/index.html": "v2",
	} {
		if got := c.Kubectl(command); got != want {
			t.Errorf("kubectl %s: got %q, want %q", command, got, want)
		}
	}
}

func secondScheduler(c *harness.Cluster) {
	c.Kubectl(`run second --image=busybox:local --overrides={"spec":{"schedulerName":"muster"}}`)
	c.Muster("apply", "-k", harness.Root("deploy", "scheduler"))
	c.Expect("pods -l run=second", "{.status.phase}", "Running")
}
