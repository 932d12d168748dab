package e2e

import (
	"strings"
	"testing"

	"github.com/muster-k8s/muster/test/harness"
)

func TestShellCompletionOffersNamesFromTheCluster(t *testing.T) {
	t.Parallel()
	cluster := harness.Up(t, "--nodes=2")
	cluster.Apply(deployment("web", ""))
	for typed, want := range map[string]string{
		"rollout status ":                  "deploy/ sts/ ds/",
		"rollout promote deployment/":      "deployment/web",
		"rollout abort deploy ":            "web",
		"rollout abort deploy/web ":        "",
		"why -n kube-system deploy/":       "",
		"why node/":                        "node/node-0 node/node-1",
		"node fail ":                       "node-0 node-1",
		"plan --drain node-0,":             "node-0,node-0 node-0,node-1",
		"plan --fail-on ":                  "downtime preemption unmodelled incomplete",
		"plan --delete node/":              "node/node-0 node/node-1",
		"apply --context ":                 "muster",
		"apply -n ":                        "default kube-node-lease kube-public kube-system",
		"why --kubeconfig nowhere deploy/": "",
	} {
		// Cobra prints the completions, and then a directive that starts with a colon.
		offers, _, _ := strings.Cut(cluster.Muster(strings.Split("__complete "+typed, " ")...), ":")
		if got := strings.Join(strings.Fields(offers), " "); got != want {
			t.Errorf("after %q: got %q, want %q", typed, got, want)
		}
	}
}
