package e2e

import (
	"fmt"
	"strings"
)

// workload returns the manifest of a workload whose pods have the label app=name and run nginx:1. The spec
// and podSpec arguments hold extra fields, in YAML's flow style.
func workload(kind, name, spec, podSpec string) string {
	return fmt.Sprintf(`
apiVersion: apps/v1
kind: %[1]s
metadata: {name: %[2]s}
spec: {
  selector: {matchLabels: {app: %[2]s}},
  template: {
    metadata: {labels: {app: %[2]s}, annotations: {sim.muster.dev/ready-after: 200ms}},
    spec: {containers: [{name: app, image: "nginx:1", ports: [{containerPort: 80}]}], %[4]s}},
  %[3]s}
`, kind, name, spec, podSpec)
}

func deployment(name, spec string) string { return workload("Deployment", name, spec, "") }

// annotatedWorkload is like workload, but also sets the image and annotations, which are in YAML's flow
// style.
func annotatedWorkload(kind, name, spec, annotations, image string) string {
	manifest := workload(kind, name, spec, "")
	manifest = strings.Replace(manifest, "{name: "+name+"}", "{name: "+name+", annotations: {"+annotations+"}}", 1)
	return strings.Replace(manifest, "nginx:1", image, 1)
}

const claimTemplates = "volumeClaimTemplates: [{metadata: {name: data}, " +
	"spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]"
