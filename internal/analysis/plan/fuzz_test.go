package plan_test

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/muster-k8s/muster/internal/analysis/plan"
	"github.com/muster-k8s/muster/internal/analysis/snapshot"
)

// Nothing has validated a snapshot's objects, so they may lack what the API server always fills in.
func FuzzWhatASnapshotHoldsCanBePlanned(f *testing.F) {
	const node = "{apiVersion: v1, kind: Node, metadata: {name: n, labels: {topology.kubernetes.io/zone: z}}, status: {allocatable: {pods: 9}, conditions: [{type: Ready, status: 'True'}]}}\n"
	const pods = "selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: i}]}}"
	for _, kind := range []string{"Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "ControllerRevision"} {
		f.Add([]byte(node + "---\n{apiVersion: apps/v1, kind: " + kind + ", metadata: {name: w, namespace: d}, spec: {replicas: 2, " + pods + "}}"))
		f.Add([]byte(node + "---\n{apiVersion: apps/v1, kind: " + kind + ", metadata: {name: w, namespace: d}}"))
	}
	for _, kind := range []string{"Pod", "ReplicationController", "PersistentVolumeClaim", "PersistentVolume", "Service", "ResourceQuota"} {
		f.Add([]byte(node + "---\n{apiVersion: v1, kind: " + kind + ", metadata: {name: w, namespace: d}, spec: {nodeName: n}}"))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		start, err := snapshot.Read("file", bytes.NewReader(data), func(int) error { return nil })
		if err != nil {
			return
		}
		request := plan.Request{Start: start, Scenario: plan.Scenario{LoseZones: []string{"z"}}, Tries: 1, Horizon: time.Hour, Progress: func(int, time.Duration) {}}
		if _, err := plan.Run(t.Context(), request); err != nil && strings.Contains(err.Error(), "panic") {
			t.Error(err)
		}
	})
}
