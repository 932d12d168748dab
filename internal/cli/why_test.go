package cli

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

func TestWhyFindsACrashLoopInTheListWhenItCannotGetAPod(t *testing.T) {
	c := newFakeCluster(t, "nodes 3\napply a outcome=crash-loop\napply b outcome=crash-loop\napply c outcome=crash-loop\nwait 10m")
	for _, with := range []fault{http.StatusForbidden, http.StatusInternalServerError, http.StatusTooManyRequests, noAnswer} {
		got := c.run("why", func(_ int, r request) fault {
			if r.resource == "pods" && r.name != "" {
				return with
			}
			return noFault
		})
		requireResult(t, got, 3, "deploy/c is stuck", "keeps crashing", "get pods/a-", "(likewise 2 other requests)")
		if got.took > requestDeadline {
			t.Errorf("with %s, it waits for every pod: %s", with, got)
		}
	}
}

func TestWhyDoesNotTakeOnePodThatHasGoneForAllOfThem(t *testing.T) {
	for name, setup := range map[string]string{
		"of a Deployment": "apply web replicas=3 outcome=crash-loop\n",
		"of a Job":        "jobs\napply job/j spec.parallelism=2 pod.restartPolicy=OnFailure outcome=crash-loop\n",
	} {
		t.Run(name, func(t *testing.T) {
			c := newFakeCluster(t, "nodes 3\n"+setup+"wait 10m")
			var gone string
			requireResult(t, c.run("why", func(_ int, r request) fault {
				if r.resource != "pods" || r.name == "" || gone != "" {
					return noFault
				}
				gone = r.name
				return http.StatusNotFound
			}), 3, "crashing")
		})
	}
}

func TestWhyCannotTellAboutADrainWithoutItsBudgets(t *testing.T) {
	c := newUntidyCluster(t)
	c.change("delete deploy/crash\ndelete deploy/large\ndelete deploy/canary\nsettle")
	denied := failing(http.StatusForbidden, "poddisruptionbudgets")
	requireResult(t, c.run("why node/node-0", denied), 1,
		"cannot tell whether node/node-0 is stuck", "Not read: you may not list poddisruptionbudgets across the cluster.")

	got := c.run("why -A -o json", denied)
	const want = "{[{Node  node-0 unknown NotRead [{poddisruptionbudgets}]}] [{poddisruptionbudgets Forbidden}]}"
	if answer := fmt.Sprint(parseJSON[whyJSON](t, got)); answer != want || got.status != 1 {
		t.Errorf("got %s", got)
	}
	requireResult(t, c.run("why -A", failing(http.StatusForbidden, "nodes")), 1, "Nothing that could be read is stuck.")
}

func TestWhyAnswersAUserWhoMayReadOnlyOneNamespace(t *testing.T) {
	c := newUntidyCluster(t)
	c.change("apply slow ready-after=1m\nwait 5s")
	oneNamespace := func(_ int, r request) fault {
		if r.resource != "" && r.namespace != "default" {
			return http.StatusForbidden
		}
		return noFault
	}
	if got := c.run("why deploy/web", oneNamespace); got.stdout+got.stderr != "deploy/web is fine: 3 of 3 pods are available\n" {
		t.Errorf("got %s", got)
	}
	requireResult(t, c.run("why deploy/slow", oneNamespace), 0, "is on its way", "you may not list nodes")
	requireResult(t, c.run("why deploy/large", oneNamespace), 3, "its scheduler says", "you may not list pods across the cluster")
	requireResult(t, c.run("why node/node-0", oneNamespace), 1, "you may not list nodes")
}

func TestWhyAboutANodeNeedsNoPermissionForWorkloads(t *testing.T) {
	c := newUntidyCluster(t)
	denied := failing(http.StatusForbidden, "deployments", "replicasets", "statefulsets", "daemonsets", "controllerrevisions")
	requireResult(t, c.run("why node/node-0", denied), 3, "pdb/web needs")
}

func TestWhyReadsWhatTheDefaultSpreadTakesItsSelectorsFrom(t *testing.T) {
	const arguments = `{defaultingType: List, defaultConstraints: ` +
		`[{maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: DoNotSchedule}]}`
	const profiles = `profiles: [{pluginConfig: [{name: PodTopologySpread, args: ` + arguments + `}]}]`
	for resource, setup := range map[string]string{
		"services":               "apply svc/web\napply pod/a cpu=2 labels={app: web}\napply pod/b cpu=2 labels={app: web}",
		"replicationcontrollers": "apply rc/web replicas=2 cpu=2",
	} {
		t.Run(resource, func(t *testing.T) {
			c := newFakeCluster(t, "config {"+profiles+"}\nnodes 1 cpu=8\nnodes 1 cpu=1\n"+setup+"\nwait 5m")
			const header = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"
			config := writeFile(t, "config.yaml", header+profiles)
			args := "why -o json --config " + config
			requireResult(t, c.run(args, nil), 3, `"code": "TopologySpread"`)
			got := c.run(args, failing(http.StatusForbidden, resource))
			requireResult(t, got, 3, "its scheduler says", "you may not list "+resource)
			if strings.Contains(got.stdout, "NoRoom") {
				t.Errorf("the filters ran without their input: %s", got)
			}
		})
	}
}
