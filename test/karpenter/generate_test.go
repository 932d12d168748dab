package karpenter

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

var zones = []string{"zone-a", "zone-b", "zone-c"}

// scenario is a random cluster whose nodes all come from Karpenter, and one change to it.
type scenario struct {
	// sizes has the CPUs of each instance type that the cloud offers.
	sizes     []int
	manifests []string
	// The change either scales a Deployment to some replicas, or makes the nodes of a NodePool drift.
	scaled, drifted string
	replicas        int
}

type generator struct{ *rand.Rand }

func (g generator) chance(percent int) bool { return g.IntN(100) < percent }

func pick[T any](g generator, choices ...T) T { return choices[g.IntN(len(choices))] }

// sometimes returns the formatted text, or else "".
func (g generator) sometimes(percent int, format string, args ...any) string {
	if g.chance(percent) {
		return fmt.Sprintf(format, args...)
	}
	return ""
}

func instanceType(cpus int) string { return fmt.Sprint("c", cpus) }

// nodePoolFormat takes a name, more fields of the spec, a team, taints, requirements and a budget. Consolidation is
// off, because a plan leaves it out.
const nodePoolFormat = `{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: %s}, spec: {%s
  template: {metadata: {labels: {sim.muster.dev/node: "true", team: %s}}, spec: {taints: [%s], requirements: [%s],
    nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}}},
  disruption: {consolidateAfter: Never, budgets: [{nodes: "%s"}]}}}`

// workloadFormat takes a kind, a name, more fields of the spec, the pod's annotations, more of its spec, and its millicores.
const workloadFormat = `{apiVersion: apps/v1, kind: %s, metadata: {name: %s}, spec: {%s selector: {matchLabels: {app: %[2]s}},
  template: {metadata: {labels: {app: %[2]s}, annotations: {%[4]s}},
    spec: {%s containers: [{name: app, image: app, resources: {requests: {cpu: %dm}}}]}}}}`

// daemonSpec has a priority. Without one, the waiting pods may take a new node's room first, which a plan leaves out.
const daemonSpec = "tolerations: [{operator: Exists, effect: NoSchedule}], priorityClassName: system-node-critical,"

func generate(seed uint64) scenario {
	g := generator{rand.New(rand.NewPCG(seed, 0))}
	s := scenario{sizes: pick(g, []int{4}, []int{2, 4}, []int{2, 8}, []int{2, 4, 8})}
	s.addSamples()
	if g.chance(60) {
		s.add(workloadFormat, "DaemonSet", "agent", "", "", daemonSpec, pick(g, 100, 400, 700))
	}
	pools := 1 + g.IntN(3)
	for i := range pools {
		s.addNodePool(g, fmt.Sprint("pool-", i))
	}
	workloads := 2 + g.IntN(3)
	for i := range workloads {
		s.addDeployment(g, fmt.Sprint("app-", i))
	}
	if g.chance(35) {
		s.drifted = fmt.Sprint("pool-", g.IntN(pools))
	} else {
		s.scaled = fmt.Sprint("app-", g.IntN(workloads))
		s.replicas = 5 + g.IntN(10)
	}
	return s
}

func (s *scenario) add(format string, args ...any) {
	s.manifests = append(s.manifests, fmt.Sprintf(format, args...))
}

// addSamples gives the cluster a node of each size and in each zone, which no other workload may use. A plan then knows
// as much of the cloud as Karpenter does.
func (s *scenario) addSamples() {
	s.add(nodePoolFormat, "samples", "", "none", "{key: sample, effect: NoSchedule}", "", "0")
	for i, zone := range zones {
		const format = "tolerations: [{key: sample}], " +
			"nodeSelector: {team: none, node.kubernetes.io/instance-type: %s, topology.kubernetes.io/zone: %s},"
		podSpec := fmt.Sprintf(format, instanceType(s.sizes[i%len(s.sizes)]), zone)
		s.add(workloadFormat, "Deployment", "sample-"+zone, "", "", podSpec, 10)
	}
}

func (s *scenario) addNodePool(g generator, name string) {
	spec := g.sometimes(50, "weight: %d,", 1+g.IntN(3)) + g.sometimes(50, " limits: {cpu: %d},", pick(g, 8, 12, 16, 24))
	requirements := []string{
		g.sometimes(25, "{key: topology.kubernetes.io/zone, operator: NotIn, values: [%s]}", pick(g, zones...)),
		g.sometimes(25, "{key: node.kubernetes.io/instance-type, operator: In, values: [%s]}", instanceType(pick(g, s.sizes...))),
	}
	requirements = slices.DeleteFunc(requirements, func(requirement string) bool { return requirement == "" })
	taints := g.sometimes(20, "{key: dedicated, effect: NoSchedule}")
	budget := pick(g, "10%", "50%", "2", "100%", "100%", "0")
	s.add(nodePoolFormat, name, spec, pick(g, "red", "red", "blue"), taints, strings.Join(requirements, ", "), budget)
}

func (s *scenario) addDeployment(g generator, name string) {
	const antiAffinity = " affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: " +
		"[{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: %s}}}]}},"
	const spread = " topologySpreadConstraints: [{maxSkew: 1, topologyKey: topology.kubernetes.io/zone, " +
		"whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: %s}}}],"
	selector := pick(g, "", "", "", "team: red", "team: blue", "topology.kubernetes.io/zone: "+pick(g, zones...))
	podSpec := g.sometimes(40, "tolerations: [{key: dedicated}],") + " nodeSelector: {" + selector + "}," +
		g.sometimes(20, antiAffinity, name) + g.sometimes(20, spread, name)
	annotations := g.sometimes(10, `karpenter.sh/do-not-disrupt: "true"`)
	replicas := fmt.Sprintf("replicas: %d,", 1+g.IntN(3))
	s.add(workloadFormat, "Deployment", name, replicas, annotations, podSpec, pick(g, 300, 700, 1100, 1700, 3000))
	if g.chance(30) {
		const format = `{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: %s},
  spec: {maxUnavailable: %d, selector: {matchLabels: {app: %[1]s}}}}`
		s.add(format, name, pick(g, 0, 1, 1))
	}
}

func (s *scenario) planFlags() []string {
	if s.drifted != "" {
		return []string{"--upgrade", nodePoolLabel + "=" + s.drifted}
	}
	return []string{"--scale", fmt.Sprintf("deploy/%s=%d", s.scaled, s.replicas)}
}
