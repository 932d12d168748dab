package bench

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/muster-k8s/muster/test/harness"
)

const (
	podsPerNode             = 30
	daemonSets              = 2
	podsPerDeployment       = 100
	deploymentsPerNamespace = 10
	creationTime            = `"2030-01-01T00:00:00Z"`
)

func podSpec(image, extraFields string) string {
	return fmt.Sprintf(`{"containers":[{"name":"app","image":%q,"args":["--listen=:8080"],`+
		`"env":[{"name":"MODE","value":"production"}],`+
		`"ports":[{"containerPort":8080}],"readinessProbe":{"httpGet":{"path":"/ready","port":8080}},`+
		`"resources":{"requests":{"cpu":"250m","memory":"512Mi"}}}]%s}`, image, extraFields)
}

func podTemplate(app, labels, image string) string {
	return fmt.Sprintf(`{"metadata":{"labels":{"app":%q%s}},"spec":%s}`, app, labels, podSpec(image, ""))
}

func deployment(namespace, name string, replicas int, image, extraFields string) string {
	return fmt.Sprintf(`{"apiVersion":"apps/v1","kind":"Deployment",`+
		`"metadata":{"namespace":%q,"name":%q,"uid":%[2]q,"generation":1},`+
		`"spec":{"replicas":%d,"selector":{"matchLabels":{"app":%[2]q}},"template":%[4]s}%s}`,
		namespace, name, replicas, podTemplate(name, "", image), extraFields)
}

// snapshotWriter writes a cluster in three zones as kubectl would list it. The cluster has two DaemonSets,
// the Deployment "web" that the plan rolls out, and enough other Deployments of 100 pods to reach
// podsPerNode. Each Deployment has a Service and a PodDisruptionBudget.
type snapshotWriter struct {
	out                      *bufio.Writer
	nodes, rolloutPods, pods int
	// nodeOrder is shuffled again each time every node has been given a pod, so that nodes hold different mixes
	// of workloads.
	nodeOrder []int
}

func (w *snapshotWriter) writeItem(format string, args ...any) {
	_, _ = fmt.Fprintf(w.out, ",\n"+format, args...)
}

func ownedBy(kind, name string) string {
	return fmt.Sprintf(`"ownerReferences":[{"apiVersion":"apps/v1","kind":%q,"name":%q,"uid":%[2]q,"controller":true}]`, kind, name)
}

func (w *snapshotWriter) writePod(namespace, labels, ownerKind, owner, tolerationSeconds string) {
	if w.pods%w.nodes == 0 {
		w.nodeOrder = rand.New(rand.NewPCG(1, uint64(w.pods))).Perm(w.nodes)
	}
	podFields := fmt.Sprintf(`,"nodeName":"node-%d",`+
		`"tolerations":[{"key":"node.kubernetes.io/not-ready","operator":"Exists","effect":"NoExecute"%s},`+
		`{"key":"node.kubernetes.io/unreachable","operator":"Exists","effect":"NoExecute"%[2]s}]`,
		w.nodeOrder[w.pods%w.nodes], tolerationSeconds)
	w.writeItem(`{"apiVersion":"v1","kind":"Pod",`+
		`"metadata":{"namespace":%q,"name":"%s-%d","uid":"pod-%[3]d","creationTimestamp":%s,"labels":{%s},%s},"spec":%s,`+
		`"status":{"phase":"Running","startTime":%[4]s,`+
		`"conditions":[{"type":"PodScheduled","status":"True","lastTransitionTime":%[4]s},`+
		`{"type":"Ready","status":"True","lastTransitionTime":"2030-01-01T00:00:10Z"}],`+
		`"containerStatuses":[{"name":"app","ready":true,"state":{"running":{"startedAt":%[4]s}}}]}}`,
		namespace, owner, w.pods, creationTime, labels, ownedBy(ownerKind, owner), podSpec("app:1", podFields))
	w.pods++
}

func (w *snapshotWriter) writeDeployment(namespace, name string, replicas int) {
	status := fmt.Sprintf(`,"status":{"observedGeneration":1,`+
		`"replicas":%d,"updatedReplicas":%[1]d,"readyReplicas":%[1]d,"availableReplicas":%[1]d}`, replicas)
	const hash = `,"pod-template-hash":"1"`
	w.writeItem("%s", deployment(namespace, name, replicas, "app:1", status))
	w.writeItem(`{"apiVersion":"apps/v1","kind":"ReplicaSet",`+
		`"metadata":{"namespace":%q,"name":"%s-1","uid":"%[2]s-1","generation":1,"labels":{"app":%[2]q%s},`+
		`"annotations":{"deployment.kubernetes.io/revision":"1"},%s},`+
		`"spec":{"replicas":%d,"selector":{"matchLabels":{"app":%[2]q%s}},"template":%[6]s}%s}`,
		namespace, name, hash, ownedBy("Deployment", name), replicas, podTemplate(name, hash, "app:1"), status)
	w.writeItem(`{"apiVersion":"v1","kind":"Service","metadata":{"namespace":%q,"name":%q},"spec":{"selector":{"app":%[2]q}}}`,
		namespace, name)
	w.writeItem(`{"apiVersion":"policy/v1","kind":"PodDisruptionBudget","metadata":{"namespace":%q,"name":%q},`+
		`"spec":{"maxUnavailable":1,"selector":{"matchLabels":{"app":%[2]q}}}}`, namespace, name)
	for range replicas {
		w.writePod(namespace, fmt.Sprintf(`"app":%q%s`, name, hash), "ReplicaSet", name+"-1", `,"tolerationSeconds":300`)
	}
}

func (w *snapshotWriter) write() error {
	// The first item is a placeholder, so that writeItem can put a comma before every item.
	_, _ = w.out.WriteString(`{"apiVersion":"v1","kind":"List","items":[{"apiVersion":"v1","kind":"ConfigMap"}`)
	for i := range w.nodes {
		w.writeItem(`{"apiVersion":"v1","kind":"Node","metadata":{"name":"node-%d",`+
			`"labels":{"kubernetes.io/hostname":"node-%[1]d","topology.kubernetes.io/zone":"zone-%c"}},`+
			`"status":{"allocatable":{"cpu":"32","memory":"128Gi","pods":"110"},`+
			`"conditions":[{"type":"Ready","status":"True","lastHeartbeatTime":"2030-01-02T00:00:00Z"}]}}`, i, 'a'+i%3)
	}
	for i := range daemonSets {
		name := fmt.Sprint("agent-", i)
		w.writeItem(`{"apiVersion":"apps/v1","kind":"DaemonSet","metadata":{"namespace":"system","name":%q,"uid":%[1]q,"generation":1,`+
			`"annotations":{"deprecated.daemonset.template.generation":"1"}},`+
			`"spec":{"selector":{"matchLabels":{"app":%[1]q}},"template":%s}}`, name, podTemplate(name, "", "app:1"))
		for range w.nodes {
			w.writePod("system", fmt.Sprintf(`"app":%q,"pod-template-generation":"1"`, name), "DaemonSet", name, "")
		}
	}
	w.writeDeployment("default", "web", w.rolloutPods)
	for i := 0; w.pods < podsPerNode*w.nodes; i++ {
		w.writeDeployment(fmt.Sprint("team-", i/deploymentsPerNamespace), fmt.Sprint("app-", i), podsPerDeployment)
	}
	_, _ = w.out.WriteString("\n]}\n")
	return w.out.Flush()
}

// measurePlan plans a rollout of the given number of pods together with the loss of a zone. It returns the
// time taken, the peak memory, and the progress messages that the plan printed.
func measurePlan(b *testing.B, nodes, rollout int) (took time.Duration, peakMiB float64, progress string) {
	shell := harness.NewShell(b)
	path := filepath.Join(shell.Home, fmt.Sprint("cluster-", nodes, ".json"))
	file, err := os.Create(path)
	if err != nil {
		b.Fatal(err)
	}
	snapshot := &snapshotWriter{out: bufio.NewWriter(file), nodes: nodes, rolloutPods: rollout}
	writeErr := snapshot.write()
	if err := errors.Join(writeErr, file.Close()); err != nil {
		b.Fatal(err)
	}
	var stdout, stderr bytes.Buffer
	command := shell.Command(b.Context(), "muster", "plan", "--snapshot", path, "-f", "-", "--lose-zone", "zone-a", "-o", "json")
	command.Stdin = strings.NewReader(deployment("default", "web", rollout, "app:2", ""))
	command.Stdout = &stdout
	command.Stderr = &stderr
	start := time.Now()
	err = command.Run()
	took = time.Since(start)

	var report struct {
		Cluster   struct{ Pods int }
		Workloads []struct{ Evicted int }
	}
	if err == nil {
		err = json.Unmarshal(stdout.Bytes(), &report)
	}
	evicted := 0
	for _, workload := range report.Workloads {
		evicted += workload.Evicted
	}
	if err != nil || report.Cluster.Pods != podsPerNode*nodes || evicted < 9*nodes {
		b.Fatalf("%v: %d pods, of which %d were evicted\n%s", err, report.Cluster.Pods, evicted, &stderr)
	}
	peakMiB = float64(command.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) / 1024
	if runtime.GOOS == "darwin" {
		peakMiB /= 1024 // macOS reports Maxrss in bytes, and Linux in KiB.
	}
	return took, peakMiB, stderr.String()
}

// BenchmarkPlan measures how the time of "muster plan" grows from 500 nodes to 5,000.
func BenchmarkPlan(b *testing.B) {
	for b.Loop() {
		small, _, _ := measurePlan(b, 500, 1000)
		smallest, _, _ := measurePlan(b, 500, 100)
		large, memory, progress := measurePlan(b, 5000, 1000)
		b.ReportMetric(small.Seconds(), "s/500-nodes")
		b.ReportMetric(large.Seconds(), "s/5000-nodes")
		b.ReportMetric(large.Seconds()/small.Seconds(), "ratio")
		b.ReportMetric(large.Seconds()/smallest.Seconds(), "ratio-with-a-tenth-of-the-rollout")
		b.ReportMetric(memory, "peak-MiB")
		b.ReportMetric(float64(strings.Count(progress, "\n")), "progress-lines")
	}
}
