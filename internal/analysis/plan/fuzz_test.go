package plan_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/muster-k8s/muster/internal/analysis/plan"
	"github.com/muster-k8s/muster/internal/analysis/snapshot"
)

// seedNodes are in every seed. The plan loses zone z, and the other node can take the pods. No name is "n" or
// "y", which YAML reads as booleans.
const seedNodes = `
{apiVersion: v1, kind: Node, metadata: {name: n0, labels: {topology.kubernetes.io/zone: z}},
 status: {allocatable: {pods: 9}, conditions: [{type: Ready, status: 'True'}]}}
---
{apiVersion: v1, kind: Node, metadata: {name: n1},
 status: {allocatable: {pods: 1}, conditions: [{type: Ready, status: 'True'}]}}
---
`

// seedFile returns a snapshot with the nodes and one other object.
func seedFile(apiVersion, kind, spec string) []byte {
	const object = "{apiVersion: %s, kind: %s, metadata: {name: w, namespace: d}, spec: {%s}}"
	return fmt.Appendf([]byte(seedNodes), object, apiVersion, kind, spec)
}

// validSeeds returns the seeds that snapshot.Read must accept.
func validSeeds() (seeds [][]byte) {
	const (
		template    = "template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: i}]}}"
		usualSpec   = "replicas: 2, selector: {matchLabels: {a: b}}, " + template
		minimalSpec = "selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{}]}}"
	)
	for _, kind := range []string{"Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "ControllerRevision"} {
		seeds = append(seeds, seedFile("apps/v1", kind, usualSpec), seedFile("apps/v1", kind, minimalSpec))
	}
	for _, kind := range []string{
		"Pod", "ReplicationController", "PersistentVolumeClaim", "PersistentVolume", "Service", "ResourceQuota",
	} {
		seeds = append(seeds, seedFile("v1", kind, "nodeName: n0"))
	}
	for _, kind := range []string{"Deployment", "ReplicaSet", "StatefulSet"} {
		seeds = append(seeds, seedFile("apps/v1", kind, strings.Replace(usualSpec, "replicas: 2", "replicas: 2000000000", 1)))
	}
	// The API server does not check where an owner reference leads, so an object can be its own controller.
	const ownsItself = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: w, namespace: d, uid: u,
 ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: w, uid: u, controller: true}]}, spec: {%s}}`
	return append(seeds, fmt.Appendf([]byte(seedNodes), ownsItself, usualSpec))
}

// planFile reads a snapshot, plans the loss of zone z, and renders the report.
func planFile(ctx context.Context, data []byte) error {
	start, err := snapshot.Read("file", bytes.NewReader(data), func(int) error { return nil })
	if err != nil {
		return err
	}
	request := newRequest(start)
	request.LoseZones = []string{"z"}
	report, err := plan.Run(ctx, request)
	if err != nil {
		return err
	}
	return report.HTML(io.Discard)
}

// The fuzz target accepts errors, so it would pass without testing anything if its seeds were rejected.
func TestEveryValidFuzzSeedIsPlanned(t *testing.T) {
	for _, seed := range validSeeds() {
		if err := planFile(t.Context(), seed); err != nil {
			t.Errorf("%v\n%s", err, seed)
		}
	}
}

// No API server has validated the objects in a file, so they may lack fields that the controllers rely on.
func FuzzWhatASnapshotHoldsCanBePlanned(f *testing.F) {
	for _, seed := range validSeeds() {
		f.Add(seed)
	}
	// A workload without a spec must be rejected before a controller sees it.
	for _, kind := range []string{"Deployment", "ReplicaSet", "StatefulSet", "DaemonSet"} {
		f.Add(seedFile("apps/v1", kind, ""))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		// A few more digits in a node's pod limit would make a valid plan that takes minutes.
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		// The sim driver turns a controller's panic into an error, which includes the stack.
		if err := planFile(ctx, data); err != nil && strings.Contains(err.Error(), "panic") {
			t.Error(err)
		}
	})
}
