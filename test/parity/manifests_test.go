package parity

import (
	"fmt"
)

// app builds the manifest of a workload: each method returns a changed copy, and String returns the YAML. The
// spec and podSpec fields hold extra fields in YAML's flow style, each followed by a comma.
type app struct {
	kind, name, image, cpu, outcome string
	replicas                        int
	spec, podSpec                   string
}

func web(replicas int) app {
	return app{kind: "Deployment", name: "web", image: "v1", cpu: "100m", outcome: "ready", replicas: replicas}
}

func (a app) as(kind, name string) app {
	a.kind = kind
	a.name = name
	return a
}

func (a app) withSpec(fields string) app {
	a.spec += fields + ", "
	return a
}

func (a app) withPodSpec(fields string) app {
	a.podSpec += fields + ", "
	return a
}

func (a app) withCPU(cpu string) app {
	a.cpu = cpu
	return a
}

func (a app) withImage(image string) app {
	a.image = image
	return a
}

func (a app) scaled(replicas int) app {
	a.replicas = replicas
	return a
}

// updated changes the image, which starts a rollout.
func (a app) updated() app {
	return a.withImage("v2")
}

// failing is like updated, but the new pods have the given simulated outcome, such as "never-ready".
func (a app) failing(outcome string) app {
	a.outcome = outcome
	return a.updated()
}

func (a app) rolling(maxSurge, maxUnavailable string) app {
	return a.withSpec(rollingUpdate("strategy", "maxSurge: "+maxSurge+", maxUnavailable: "+maxUnavailable))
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
`, a.kind, a.name, a.spec, a.outcome, a.podSpec, a.image, resources)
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
	// hostAntiAffinity is a format that takes extra fields for its term.
	hostAntiAffinity = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: " +
		"[{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}%s}]}}"
	zoneSpread = "topologySpreadConstraints: [{maxSkew: 1, topologyKey: topology.kubernetes.io/zone, " +
		"whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: web}}}]"
	shortToleration = "tolerations: [{key: node.kubernetes.io/unreachable, operator: Exists, " +
		"effect: NoExecute, tolerationSeconds: 1}]"
	claimTemplates = "volumeClaimTemplates: [{metadata: {name: data}, " +
		"spec: {storageClassName: zonal, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]"
	// sharedFixtures are the cluster-scoped objects that the plan and controller scenarios use.
	sharedFixtures = `
{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: zonal},
  provisioner: disk, volumeBindingMode: WaitForFirstConsumer}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: urgent}, value: 1000}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: polite}, value: 1000, preemptionPolicy: Never}`
)
