package cli

import (
	"net/http"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// fullCluster has room for one more pod of "web", which has one on each node.
const fullCluster = `
nodes 2 cpu=2
apply ns/default
apply ns/other
apply web replicas=2 cpu=1
apply lonely metadata.namespace=other cpu=500m
settle`

func TestAPlanReadsNodePoolsFromAClusterAndFromItsSnapshot(t *testing.T) {
	c := newFakeCluster(t, fullCluster+"\napply node labels={karpenter.sh/nodepool: default}\napply nodepool/default spec.weight=1")
	path := filepath.Join(t.TempDir(), "snapshot.json")
	requireResult(t, c.run("snapshot --output-file "+path, nil), 0)
	const plan = "plan --tries 1 --scale deploy/web=4 --fail-on incomplete,unmodelled"
	type addedNodes struct {
		Count          int
		Like, Zone, By string
	}
	for _, source := range []string{"", " --snapshot " + path} {
		got := c.run(plan+" -o json"+source, nil)
		requireResult(t, got, 0)
		want := []addedNodes{{1, "node-0", "zone-a", "karpenter"}}
		if diff := cmp.Diff(want, parseJSON[struct{ AddedNodes []addedNodes }](t, got).AddedNodes); diff != "" {
			t.Errorf("from %q: %s", source, diff)
		}
	}
	requireResult(t, c.run(plan, failing(http.StatusForbidden, "nodepools")), 3, "you may not list nodepools")
	for _, kind := range []string{"karpenter.sh/v1beta1, kind: NodePool", "karpenter.sh/v1, kind: Nodepool"} {
		file := writeFile(t, "pool.yaml", "---\n{apiVersion: "+kind+", metadata: {name: default}}")
		requireResult(t, c.run(plan+" -f "+file, nil), 3, "a plan reads only the kind NodePool of karpenter.sh/v1")
	}
}

func TestAPlanNoticesAClusterAutoscalerThatRunsOutOfSight(t *testing.T) {
	c := newFakeCluster(t, fullCluster+"\napply node labels={cloud.google.com/gke-nodepool: main}")
	c.documents = map[string]string{
		"/api/v1/namespaces/kube-system/configmaps/cluster-autoscaler-status": `{"metadata":
			{"name": "cluster-autoscaler-status", "namespace": "kube-system"}, "data": {"status": "Running"}}`,
	}
	path := filepath.Join(t.TempDir(), "snapshot.json")
	requireResult(t, c.run("snapshot --output-file "+path, nil), 0)
	for _, source := range []string{"", " --snapshot " + path} {
		plan := "plan --tries 1 --scale deploy/web=4" + source
		requireResult(t, c.run(plan, nil), 3, "cluster-autoscaler: it may add", "--node-group cloud.google.com/gke-nodepool=main:MAX")
		requireResult(t, c.run(plan+" --node-group cloud.google.com/gke-nodepool=main:3 --fail-on unmodelled", nil), 0)
	}
}

func TestResilienceFailsOnlyOnWhatItIsAskedTo(t *testing.T) {
	c := newFakeCluster(t, fullCluster)
	const resilience = "resilience --tries 1 "
	got := c.run(resilience+"-o json", nil)
	requireResult(t, got, 0)
	type scenario struct {
		Kind, Verdict, Harm string
		Workloads           []struct{ Name, Harm string }
	}
	report := parseJSON[struct {
		SchemaVersion int
		Scenarios     []scenario
	}](t, got)
	worst := report.Scenarios[0]
	if report.SchemaVersion != 1 || len(report.Scenarios) != 8 || worst.Kind != "lose-node" || worst.Workloads[0].Name != "lonely" {
		t.Errorf("the report is %+v", report)
	}
	requireResult(t, c.run(resilience+"--fail-on downtime", nil), 3, "FAILED", "it fails on downtime")
	requireResult(t, c.run(resilience+"--fail-on downtime --allow-downtime other/deploy/lonely", nil), 0)
	requireResult(t, c.run(resilience+"--fail-on stuck", nil), 3)
	requireResult(t, c.run(resilience+"--fail-on stuck,downtime --scenarios restart", nil), 0, "OK: no harm in 2 scenarios")
	requireResult(t, c.run(resilience+"--scenarios restart", failing(http.StatusForbidden, "resourcequotas")), 0, "INCOMPLETE")
	requireResult(t, c.run(resilience+"--fail-on incomplete", failing(http.StatusForbidden, "resourcequotas")), 3)
	requireResult(t, c.run(resilience+"--fail-on worse --scale deploy/web=1", nil), 3, "deploy/web: stuck → downtime on lose-node")
	requireResult(t, c.run(resilience+"--fail-on worse --add-nodes 2 --like node-0", nil), 0, "deploy/web: stuck → no harm")
	budget := writeFile(t, "budget.yaml", `---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: lonely, namespace: other},
  spec: {minAvailable: 1, selector: {matchLabels: {app: lonely}}}}`)
	requireResult(t, c.run(resilience+"--fail-on worse -f "+budget, nil), 3, "downtime → stuck on drain")
	quota := writeFile(t, "quota.yaml", "---\n{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: {pods: 2}}}")
	requireResult(t, c.run(resilience+"--scenarios restart -f "+quota, nil), 0, "raise the quota q")
	requireResult(t, c.run(resilience+"--horizon 10s --fail-on incomplete", nil), 3, "look further ahead with --horizon")
	requireResult(t, c.run(resilience+"--scale deploy/web=9", nil), 3, "the change itself gets stuck")
	requireResult(t, c.run(resilience+"--fail-on worse", nil), 1, "needs a change")
	requireResult(t, c.run(resilience+"--scenarios fire", nil), 1, `"fire" is none of lose-node`)
}

func TestHeadroomCoversEveryNamespaceUnlessOneIsNamed(t *testing.T) {
	c := newFakeCluster(t, fullCluster)
	type workload struct {
		Name      string
		More      int
		LimitedBy string
	}
	web, lonely := workload{"web", 1, "NoRoom"}, workload{"lonely", 3, "NoRoom"}
	for args, want := range map[string][]workload{
		"":                        {web, lonely},
		" -n other":               {lonely},
		" -n other -A":            {web, lonely},
		" deploy/web":             {web},
		" deploy lonely -n other": {lonely},
		" other/deploy/lonely":    {lonely},
		" deploy/web --up-to 1":   {{"web", 1, ""}},
	} {
		got := c.run("headroom --tries 1 -o json"+args, nil)
		requireResult(t, got, 0, `"pools"`)
		if diff := cmp.Diff(want, parseJSON[struct{ Workloads []workload }](t, got).Workloads); diff != "" {
			t.Errorf("headroom%s: %s", args, diff)
		}
	}
	requireResult(t, c.run("headroom deploy/lonely", nil), 1, "there is other/deploy/lonely")
	requireResult(t, c.run("headroom ds/agent", nil), 1, "is none of deploy/NAME")
	requireResult(t, c.run("headroom --pool-label a=b", nil), 1, "no node has a label")
	requireResult(t, c.run("headroom --node-group a=b:1:5", nil), 1, "without a minimum")
	requireResult(t, c.run("headroom --up-to 0", nil), 1, "--up-to must be between")
}
