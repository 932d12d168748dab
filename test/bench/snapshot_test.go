package bench

import (
	"bufio"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/muster-k8s/muster/internal/analysis/snapshot"
)

const (
	podsPerNode  = 30
	daemonSets   = 2
	creationTime = `"2030-01-01T00:00:00Z"`
)

// clusterShape describes a cluster in three zones. It has two DaemonSets, the Deployment "web", and enough other
// Deployments to reach podsPerNode. Each Deployment has a Service and a PodDisruptionBudget.
type clusterShape struct {
	nodes, webPods                             int
	podsPerDeployment, deploymentsPerNamespace int
	// cordoned is how many nodes are cordoned.
	cordoned int
	// localVolumes is the number of unbound volumes on each node, of the StorageClass "local".
	localVolumes int
}

// usualCluster has Deployments of 100 pods, ten to a namespace.
func usualCluster(nodes, webPods int) clusterShape {
	return clusterShape{nodes: nodes, webPods: webPods, podsPerDeployment: 100, deploymentsPerNamespace: 10}
}

// writeSnapshot writes the cluster to a file in the folder, and returns its path.
func (c clusterShape) writeSnapshot(b *testing.B, folder string) string {
	b.Helper()
	file, err := os.CreateTemp(folder, "cluster-*.json")
	if err != nil {
		b.Fatal(err)
	}
	writer := &snapshotWriter{clusterShape: c, out: bufio.NewWriter(file)}
	writeErr := writer.write()
	if err := errors.Join(writeErr, file.Close()); err != nil {
		b.Fatal(err)
	}
	return file.Name()
}

// read returns the cluster as a plan reads it.
func (c clusterShape) read(b *testing.B) *snapshot.Snapshot {
	b.Helper()
	file, err := os.Open(c.writeSnapshot(b, b.TempDir()))
	if err != nil {
		b.Fatal(err)
	}
	defer file.Close()
	start, err := snapshot.Read(file.Name(), file, func(int) error { return nil })
	if err != nil {
		b.Fatal(err)
	}
	return start
}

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

// snapshotWriter writes a cluster as kubectl would list it.
type snapshotWriter struct {
	clusterShape
	out  *bufio.Writer
	pods int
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

func (w *snapshotWriter) writeNode(number int) {
	w.writeItem(`{"apiVersion":"v1","kind":"Node","metadata":{"name":"node-%d",`+
		`"labels":{"kubernetes.io/hostname":"node-%[1]d","topology.kubernetes.io/zone":"zone-%c"}},"spec":{"unschedulable":%t},`+
		`"status":{"allocatable":{"cpu":"32","memory":"128Gi","pods":"110"},`+
		`"conditions":[{"type":"Ready","status":"True","lastHeartbeatTime":"2030-01-02T00:00:00Z"}]}}`,
		number, 'a'+number%3, number < w.cordoned)
	for i := range w.localVolumes {
		w.writeItem(`{"apiVersion":"v1","kind":"PersistentVolume","metadata":{"name":"local-%d-%d"},`+
			`"spec":{"capacity":{"storage":"10Gi"},"accessModes":["ReadWriteOnce"],"storageClassName":"local","local":{"path":"/mnt"},`+
			`"nodeAffinity":{"required":{"nodeSelectorTerms":[{"matchExpressions":[`+
			`{"key":"kubernetes.io/hostname","operator":"In","values":["node-%[1]d"]}]}]}}},"status":{"phase":"Available"}}`, number, i)
	}
}

func (w *snapshotWriter) write() error {
	// The first item is a placeholder, so that writeItem can put a comma before every item.
	_, _ = w.out.WriteString(`{"apiVersion":"v1","kind":"List","items":[{"apiVersion":"v1","kind":"ConfigMap"}`)
	w.writeItem(`{"apiVersion":"storage.k8s.io/v1","kind":"StorageClass","metadata":{"name":"local"},` +
		`"provisioner":"kubernetes.io/no-provisioner","volumeBindingMode":"WaitForFirstConsumer"}`)
	for i := range w.nodes {
		w.writeNode(i)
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
	w.writeDeployment("default", "web", w.webPods)
	for i := 0; w.pods < podsPerNode*w.nodes; i++ {
		w.writeDeployment(fmt.Sprint("team-", i/w.deploymentsPerNamespace), fmt.Sprint("app-", i), w.podsPerDeployment)
	}
	_, _ = w.out.WriteString("\n]}\n")
	return w.out.Flush()
}
