package parity

import (
	"fmt"
	"strings"
)

// app describes a workload. Spec and pod are further fields, in YAML's flow style, each with its comma.
type app struct {
	kind, name, image, cpu, outcome string
	replicas                        int
	spec, pod                       string
}

func web(replicas int) app {
	return app{kind: "Deployment", name: "web", image: "v1", cpu: "100m", outcome: "ready", replicas: replicas}
}

func (a app) as(kind, name string) app   { a.kind, a.name = kind, name; return a }
func (a app) with(spec string) app       { a.spec += spec + ", "; return a }
func (a app) withPod(pod string) app     { a.pod += pod + ", "; return a }
func (a app) asking(cpu string) app      { a.cpu = cpu; return a }
func (a app) scaled(replicas int) app    { a.replicas = replicas; return a }
func (a app) next() app                  { a.image = "v2"; return a }
func (a app) failing(outcome string) app { a.outcome = outcome; return a.next() }
func (a app) rolling(surge, down string) app {
	return a.with(rollingUpdate("strategy", "maxSurge: "+surge+", maxUnavailable: "+down))
}

func rollingUpdate(field, limits string) string { return field + ": {rollingUpdate: {" + limits + "}}" }

func (a app) String() string {
	if a.kind != "DaemonSet" {
		a.spec += fmt.Sprintf("replicas: %d, ", a.replicas)
	}
	resources := "{requests: {cpu: " + a.cpu + "}}"
	if a.cpu == "" {
		resources = "{}"
	}
	return fmt.Sprintf(`---
{apiVersion: apps/v1, kind: %s, metadata: {name: %s}, spec: {%s selector: {matchLabels: {app: %[2]s}}, template: {
  metadata: {labels: {app: %[2]s}, annotations: {sim.muster.dev/ready-after: 300ms, sim.muster.dev/outcome: %[4]s}},
  spec: {%s containers: [{name: app, image: %s, resources: %s}]}}}}
`, a.kind, a.name, a.spec, a.outcome, a.pod, a.image, resources)
}

func object(apiVersion, kind, name, fields string) string {
	return fmt.Sprintf("---\n{apiVersion: %s, kind: %s, metadata: {name: %s}, %s}\n", apiVersion, kind, name, fields)
}

func quota(hard string) string {
	return object("v1", "ResourceQuota", "quota", "spec: {hard: {"+hard+"}}")
}

func budget(limit string) string {
	return object("policy/v1", "PodDisruptionBudget", "web", "spec: {"+limit+", selector: {matchLabels: {app: web}}}")
}

const (
	apart     = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}%s}]}}"
	spread    = "topologySpreadConstraints: [{maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: web}}}]"
	impatient = "tolerations: [{key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 1}]"
	claims    = "volumeClaimTemplates: [{metadata: {name: data}, spec: {storageClassName: zonal, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]"
	// planFixtures are shared by all scenarios.
	planFixtures = `
{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: zonal}, provisioner: disk, volumeBindingMode: WaitForFirstConsumer}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: urgent}, value: 1000}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: polite}, value: 1000, preemptionPolicy: Never}`
)

// planScenario starts from three nodes of 4 CPUs, one to a zone.
type planScenario struct {
	name, verdict string
	before, after string
	// lose and drain name a node, and add is how many like node-0 join.
	lose, drain string
	add         int
}

func planScenarios() []planScenario {
	all := func(parts ...any) string { return fmt.Sprintf(strings.Repeat("%s", len(parts)), parts...) }
	release := func(name, verdict string, a app, others ...any) planScenario {
		return planScenario{name: name, verdict: verdict, before: all(others...) + a.String(), after: a.next().String()}
	}
	db, agent := web(3).as("StatefulSet", "db"), web(0).as("DaemonSet", "agent")
	alone := web(3).withPod(fmt.Sprintf(apart, ""))
	full := web(6).asking("2")
	api := web(1).as("Deployment", "api").asking("2")
	limits := object("v1", "LimitRange", "limits", "spec: {limits: [{type: Container, defaultRequest: {cpu: 3}, max: {cpu: 3}}]}")
	return []planScenario{
		release("a default rolling update", "ok", web(8)),
		release("no surge", "ok", web(5).rolling("0", "2")),
		release("nothing unavailable", "ok", web(4).rolling("1", "0")),
		release("minReadySeconds", "ok", web(4).rolling("50%", "25%").with("minReadySeconds: 1")),
		release("Recreate", "ok", web(3).with("strategy: {type: Recreate}")),
		release("anti-affinity with 3 replicas on 3 nodes", "stuck", alone),
		release("anti-affinity with one allowed to leave", "ok", alone.rolling("1", "1")),
		release("anti-affinity within a revision", "ok", web(3).withPod(fmt.Sprintf(apart, ", matchLabelKeys: [pod-template-hash]"))),
		{name: "anti-affinity and a new node", verdict: "ok", before: alone.String(), after: alone.next().String(), add: 1},
		release("a quota too small for the surge", "stuck", web(3), quota("pods: 3")),
		release("a quota with room for one", "ok", web(3), quota("requests.cpu: 400m")),
		release("full nodes and no pod allowed to leave", "stuck", full.rolling("1", "0")),
		release("full nodes and one allowed to leave", "ok", full.rolling("1", "1")),
		release("a zone spread", "ok", web(6).withPod(spread)),
		{name: "a release that is never ready", verdict: "stuck", before: web(8).String(), after: web(8).failing("never-ready").String()},
		{name: "a selector that matches no node", verdict: "stuck", before: web(4).String(), after: web(4).withPod("nodeSelector: {disk: ssd}").String()},
		{name: "a scale-up past the nodes", verdict: "stuck", before: full.scaled(2).String(), after: full.scaled(9).String()},
		{name: "a scale-up with nodes to match", verdict: "ok", before: full.String(), after: full.scaled(10).String(), add: 2},
		{name: "a scale-down with a release", verdict: "ok", before: web(8).String(), after: web(3).next().String()},
		{name: "a LimitRange's default that does not fit", verdict: "stuck", before: limits, after: web(4).asking("").String()},
		{name: "a LimitRange's maximum", verdict: "stuck", before: limits, after: web(1).asking("4").String()},
		{name: "a quota that wants requests", verdict: "stuck", before: quota("requests.cpu: 1"), after: web(1).asking("").String()},
		release("a StatefulSet with volumes", "ok", db.with(claims)),
		release("a StatefulSet's partition", "ok", db.with(rollingUpdate("updateStrategy", "partition: 2"))),
		release("a parallel StatefulSet", "ok", db.scaled(5).with("podManagementPolicy: Parallel").with(rollingUpdate("updateStrategy", "maxUnavailable: 2"))),
		{name: "a StatefulSet that crashes", verdict: "stuck", before: db.String(), after: db.failing("crash-loop").String()},
		release("a DaemonSet", "ok", agent),
		release("a DaemonSet's surge", "ok", agent.with(rollingUpdate("updateStrategy", "maxSurge: 1, maxUnavailable: 0"))),
		{name: "a DaemonSet that outgrows the nodes", verdict: "stuck", before: all(agent, web(3).asking("3")), after: agent.asking("2").String()},
		{name: "a preemption", verdict: "stuck", before: full.String(), after: api.withPod("priorityClassName: urgent").String()},
		{name: "a preemption whose victim finds room", verdict: "ok", before: web(3).asking("1").String(), after: api.asking("3500m").withPod("priorityClassName: urgent").String()},
		{name: "a class that never preempts", verdict: "stuck", before: full.String(), after: api.withPod("priorityClassName: polite").String()},
		{name: "a drain with no budget", verdict: "ok", before: all(web(6).withPod(spread), agent), drain: "node-0", add: 1},
		{name: "a drain within a budget", verdict: "ok", before: all(alone, budget("maxUnavailable: 1")), drain: "node-0", add: 1},
		{name: "a drain against a budget with no slack", verdict: "stuck", before: all(alone, budget("minAvailable: 3")), drain: "node-0"},
		{name: "a drain with nowhere to go", verdict: "stuck", before: full.String(), drain: "node-1"},
		{name: "a drain of a zonal volume's only node", verdict: "stuck", before: db.asking("3").with(claims).String(), drain: "node-1"},
		{name: "a zone lost under a zonal volume", verdict: "stuck", before: db.asking("3").with(claims).withPod(impatient).String(), lose: "node-0"},
		{name: "a zone lost with room elsewhere", verdict: "ok", before: all(alone.withPod(impatient), agent), lose: "node-1", add: 1},
		{name: "a zone lost with no room elsewhere", verdict: "stuck", before: full.withPod(impatient).String(), lose: "node-2"},
	}
}
