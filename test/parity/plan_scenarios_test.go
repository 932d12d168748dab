package parity

import (
	"fmt"
	"strings"
)

// planScenario is a change to a cluster of three nodes, each with 4 CPUs and in a zone of its own.
type planScenario struct {
	// verdict is what the plan must say: "ok" or "stuck".
	name, verdict string
	// before is the manifest that sets the scenario up, and after is the manifest that is planned, if any.
	before, after string
	// loseNode fails, which takes its zone with it, and drainNode is drained. Either may be empty.
	loseNode, drainNode string
	// addNodes is how many copies of node-0 join the cluster.
	addNodes int
}

func planScenarios() []planScenario {
	join := func(parts ...any) string { return fmt.Sprintf(strings.Repeat("%s", len(parts)), parts...) }
	release := func(name, verdict string, a app, others ...any) planScenario {
		return planScenario{name: name, verdict: verdict, before: join(others...) + a.String(), after: a.updated().String()}
	}
	db := web(3).as("StatefulSet", "db")
	agent := web(0).as("DaemonSet", "agent")
	onePerNode := web(3).withPodSpec(fmt.Sprintf(hostAntiAffinity, ""))
	full := web(6).withCPU("2")
	api := web(1).as("Deployment", "api").withCPU("2")
	limits := object("v1", "LimitRange", "limits", "spec: {limits: [{type: Container, defaultRequest: {cpu: 3}, max: {cpu: 3}}]}")
	return []planScenario{
		release("a default rolling update", "ok", web(8)),
		release("no surge", "ok", web(5).rolling("0", "2")),
		release("nothing unavailable", "ok", web(4).rolling("1", "0")),
		release("minReadySeconds", "ok", web(4).rolling("50%", "25%").withSpec("minReadySeconds: 1")),
		release("Recreate", "ok", web(3).withSpec("strategy: {type: Recreate}")),
		release("anti-affinity with 3 replicas on 3 nodes", "stuck", onePerNode),
		release("anti-affinity with maxUnavailable 1", "ok", onePerNode.rolling("1", "1")),
		release("anti-affinity within a revision", "ok",
			web(3).withPodSpec(fmt.Sprintf(hostAntiAffinity, ", matchLabelKeys: [pod-template-hash]"))),
		{name: "anti-affinity and a new node", verdict: "ok",
			before: onePerNode.String(), after: onePerNode.updated().String(), addNodes: 1},
		release("a quota too small for the surge", "stuck", web(3), quota("pods: 3")),
		release("a quota with room for one", "ok", web(3), quota("requests.cpu: 400m")),
		release("full nodes with maxUnavailable 0", "stuck", full.rolling("1", "0")),
		release("full nodes with maxUnavailable 1", "ok", full.rolling("1", "1")),
		release("a zone spread", "ok", web(6).withPodSpec(zoneSpread)),
		{name: "a release that is never ready", verdict: "stuck",
			before: web(8).String(), after: web(8).failing("never-ready").String()},
		{name: "a selector that matches no node", verdict: "stuck",
			before: web(4).String(), after: web(4).withPodSpec("nodeSelector: {disk: ssd}").String()},
		{name: "a scale-up past the nodes", verdict: "stuck", before: full.scaled(2).String(), after: full.scaled(9).String()},
		{name: "a scale-up with nodes to match", verdict: "ok", before: full.String(), after: full.scaled(10).String(), addNodes: 2},
		{name: "a scale-down with a release", verdict: "ok", before: web(8).String(), after: web(3).updated().String()},
		{name: "a LimitRange's default that does not fit", verdict: "stuck", before: limits, after: web(4).withCPU("").String()},
		{name: "a LimitRange's maximum", verdict: "stuck", before: limits, after: web(1).withCPU("4").String()},
		{name: "a quota that requires requests", verdict: "stuck",
			before: quota("requests.cpu: 1"), after: web(1).withCPU("").String()},
		release("a StatefulSet with volumes", "ok", db.withSpec(claimTemplates)),
		release("a StatefulSet's partition", "ok", db.withSpec(rollingUpdate("updateStrategy", "partition: 2"))),
		release("a parallel StatefulSet", "ok",
			db.scaled(5).withSpec("podManagementPolicy: Parallel").withSpec(rollingUpdate("updateStrategy", "maxUnavailable: 2"))),
		{name: "a StatefulSet that crashes", verdict: "stuck", before: db.String(), after: db.failing("crash-loop").String()},
		release("a DaemonSet", "ok", agent),
		release("a DaemonSet's surge", "ok", agent.withSpec(rollingUpdate("updateStrategy", "maxSurge: 1, maxUnavailable: 0"))),
		{name: "a DaemonSet that outgrows the nodes", verdict: "stuck",
			before: join(agent, web(3).withCPU("3")), after: agent.withCPU("2").String()},
		{name: "a preemption", verdict: "stuck", before: full.String(), after: api.withPodSpec("priorityClassName: urgent").String()},
		{name: "a preemption whose victim finds room", verdict: "ok",
			before: web(3).withCPU("1").String(), after: api.withCPU("3500m").withPodSpec("priorityClassName: urgent").String()},
		{name: "a PriorityClass that never preempts", verdict: "stuck",
			before: full.String(), after: api.withPodSpec("priorityClassName: polite").String()},
		{name: "a drain with no budget", verdict: "ok",
			before: join(web(6).withPodSpec(zoneSpread), agent), drainNode: "node-0", addNodes: 1},
		{name: "a drain within a budget", verdict: "ok",
			before: join(onePerNode, budget("maxUnavailable: 1")), drainNode: "node-0", addNodes: 1},
		{name: "a drain against a budget that allows no disruption", verdict: "stuck",
			before: join(onePerNode, budget("minAvailable: 3")), drainNode: "node-0"},
		{name: "a drain with no room on other nodes", verdict: "stuck", before: full.String(), drainNode: "node-1"},
		{name: "a drain of a zonal volume's only node", verdict: "stuck",
			before: db.withCPU("3").withSpec(claimTemplates).String(), drainNode: "node-1"},
		{name: "a zone lost under a zonal volume", verdict: "stuck",
			before: db.withCPU("3").withSpec(claimTemplates).withPodSpec(shortToleration).String(), loseNode: "node-0"},
		{name: "a zone lost with room elsewhere", verdict: "ok",
			before: join(onePerNode.withPodSpec(shortToleration), agent), loseNode: "node-1", addNodes: 1},
		{name: "a zone lost with no room elsewhere", verdict: "stuck",
			before: full.withPodSpec(shortToleration).String(), loseNode: "node-2"},
	}
}
