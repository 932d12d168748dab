package e2e

import (
	"fmt"
	"testing"

	"github.com/muster-k8s/muster/test/harness"
)

// deploymentWithFields is a format that takes more fields for the container, and for the pod.
const deploymentWithFields = `# YAML
{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: app, %s}], %s}}}}`

func TestAPlanWithoutAClusterRejectsWhatTheAPIServerRejects(t *testing.T) {
	t.Parallel()
	const volume = "volumes: [{name: data, emptyDir: {}}]"
	const probe = "tcpSocket: {port: 80}"
	const spread = "{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule}"
	nodeTerm := func(term string) string {
		return "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [" + term + "]}}}"
	}
	cases := []struct{ container, pod string }{
		{"env: [{name: a.b, value: c}, {name: a.b}]", ""},
		{"env: [{value: c}]", ""},
		{"env: [{name: a, value: c, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]", ""},
		{"ports: [{containerPort: 80, name: http}, {containerPort: 80, protocol: UDP}]", ""},
		{"ports: [{containerPort: 80, name: http}, {containerPort: 81, name: http}]", ""},
		{"ports: [{containerPort: 80, name: a-name-that-is-too-long}]", ""},
		{"ports: [{containerPort: 65536}]", ""},
		{"ports: [{containerPort: 80, hostPort: 80}]", "hostNetwork: true"},
		{"ports: [{containerPort: 80, hostPort: 81}]", "hostNetwork: true"},
		{"volumeMounts: [{name: data, mountPath: /a, subPath: ..a/b..}, {name: data, mountPath: /b}]", volume},
		{"volumeMounts: [{name: data, mountPath: /a, subPath: a/../b}]", volume},
		{"volumeMounts: [{name: data, mountPath: /a, subPath: /b}]", volume},
		{"volumeMounts: [{name: data, mountPath: /a}, {name: data, mountPath: /a, subPath: b}]", volume},
		{"volumeMounts: [{name: other, mountPath: /a}]", volume},
		{"readinessProbe: {successThreshold: 2, " + probe + "}", ""},
		{"livenessProbe: {successThreshold: 2, " + probe + "}", ""},
		{"startupProbe: {grpc: {port: 80}, " + probe + "}", ""},
		{"resources: {limits: {example.com/gpu: 1}}", ""},
		{"resources: {requests: {example.com/gpu: 1}}", ""},
		{"", "initContainers: [{name: side, image: app, restartPolicy: Always, readinessProbe: {" + probe + "}}]"},
		{"", "initContainers: [{name: init, image: app, readinessProbe: {" + probe + "}}]"},
		{"", "initContainers: [{name: Init, image: app}]"},
		{"", "initContainers: [{name: init}]"},
		{"", "volumes: [{name: data, emptyDir: {}}, {name: data, hostPath: {path: /}}]"},
		{"", "serviceAccountName: Web"},
		{"", "tolerations: [{operator: Exists}, {key: a}, {key: a, effect: NoExecute, tolerationSeconds: 1}]"},
		{"", "tolerations: [{value: a}]"},
		{"", "tolerations: [{key: a, tolerationSeconds: 1}]"},
		{"", "tolerations: [{key: a, effect: Noschedule}]"},
		{"", "topologySpreadConstraints: [" + spread + ", {maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway}]"},
		{"", "topologySpreadConstraints: [" + spread + ", " + spread + "]"},
		{"", "topologySpreadConstraints: [{topologyKey: zone, whenUnsatisfiable: DoNotSchedule}]"},
		{"", "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{labelSelector: {}}]}}"},
		{"", nodeTerm("")},
		{"", nodeTerm("{}")},
		{"", nodeTerm("{matchExpressions: [{key: a, operator: DoesNotExist}]}")},
		{"", nodeTerm("{matchExpressions: [{key: a, operator: In}]}")},
		{"", nodeTerm("{matchExpressions: [{key: a, operator: Equals, values: [b]}]}")},
	}
	cluster := harness.Up(t)
	rejected := 0
	for _, c := range cases {
		manifest := fmt.Sprintf(deploymentWithFields, c.container, c.pod)
		server := cluster.Try(manifest, "kubectl", "create", "--dry-run=server", "-f", "-")
		planned := cluster.Try(manifest, "muster", "plan", "--nodes=1", "--tries=1", "-f", "-")
		if (server.ExitCode == 1) != (planned.ExitCode == 1) {
			t.Errorf("%+v\nthe server says: %s\nthe plan says: %s", c, server.Stderr, planned.Stderr)
		}
		rejected += server.ExitCode
	}
	if accepted := len(cases) - rejected; min(accepted, rejected) < 10 {
		t.Errorf("the server accepts %d and rejects %d, so one outcome is hardly tested", accepted, rejected)
	}
}
