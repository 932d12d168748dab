package parity

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/yaml"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/test/harness"
)

// concurrentScenarios is how many run side by side, each in its own namespace. They mostly wait.
const concurrentScenarios = 6

// Each scenario runs under stock's controllers and under Muster's, and after each step the two must hold the same.
func TestControllersBehaveLikeStock(t *testing.T) {
	stock := harness.Up(t, "--bare")
	muster := harness.Up(t, "--bare")
	stock.StartStock()
	muster.StartMuster("*", "--feature-gates=AllAlpha=false,AllBeta=false")
	var sides [2]*watchedCluster
	for i, side := range []*harness.Cluster{stock, muster} {
		side.StartKubelets()
		side.Muster("node", "add", "--count=3")
		side.Expect("nodes", "{.spec.taints}")
		side.Apply(sharedFixtures)
		sides[i] = watchCluster(t, side)
	}
	var running sync.WaitGroup
	slots := make(chan struct{}, concurrentScenarios)
	for i, scenario := range controllerScenarios() {
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			t.Run(scenario.name, func(t *testing.T) { scenario.run(t, sides, fmt.Sprint("scenario-", i)) })
		})
	}
	running.Wait()
}

func (s controllerScenario) run(t *testing.T, sides [2]*watchedCluster, namespace string) {
	for _, side := range sides {
		sideCluster := side.ForSubtest(t)
		sideCluster.Kubectl("create namespace " + namespace)
		sideCluster.Expect("serviceaccounts -n "+namespace, "{.metadata.name}", "default")
	}
	var last string
	for _, step := range s.steps {
		step = strings.ReplaceAll(step, "NAMESPACE", namespace)
		for _, side := range sides {
			runStep(side.ForSubtest(t), namespace, step)
		}
		changed := time.Now()
		err := harness.Await(func() error {
			stock := sides[0].describe(namespace)
			muster := sides[1].describe(namespace)
			if both := stock + muster; both != last {
				last = both
				changed = time.Now()
			}
			awaited, waits := strings.CutPrefix(step, untilPrefix)
			switch {
			case stock != muster:
				return fmt.Errorf("-stock +Muster:\n%s", gocmp.Diff(strings.Split(stock, "\n"), strings.Split(muster, "\n")))
			case strings.Contains(muster, notObserved), waits && !strings.Contains(muster, awaited):
				return fmt.Errorf("neither gets there:\n%s", muster)
			case time.Since(changed) < harness.QuietPeriod:
				return errors.New("objects keep changing")
			}
			return nil
		})
		if err != nil {
			t.Fatalf("after %s\n%v", step, err)
		}
	}
}

// watchedCluster holds the objects of a cluster that are compared.
type watchedCluster struct {
	*harness.Cluster
	stores []cache.Indexer
}

func watchCluster(t *testing.T, target *harness.Cluster) *watchedCluster {
	watched := &watchedCluster{Cluster: target}
	informers := dynamicinformer.NewDynamicSharedInformerFactory(dynamic.NewForConfigOrDie(target.Config), 0)
	for _, kind := range []cluster.Kind{
		cluster.KindDeployment, cluster.KindReplicaSet, cluster.KindReplicationController, cluster.KindStatefulSet,
		cluster.KindDaemonSet, cluster.KindControllerRevision, cluster.KindPod, cluster.KindClaim,
	} {
		resource := kind.GroupVersion().WithResource(kind.Resource())
		watched.stores = append(watched.stores, informers.ForResource(resource).Informer().GetIndexer())
	}
	events := cluster.KindPod.GroupVersion().WithResource("events")
	watched.stores = append(watched.stores, informers.ForResource(events).Informer().GetIndexer())
	informers.Start(t.Context().Done())
	informers.WaitForCacheSync(t.Context().Done())
	return watched
}

// runStep does one step: a manifest, or a command of kubectl, in which POD is a pod on the first node.
func runStep(target *harness.Cluster, namespace, step string) {
	switch {
	case strings.HasPrefix(step, untilPrefix):
	case strings.HasPrefix(step, "---"):
		target.Run(step, "kubectl", "apply", "-n", namespace, "-f", "-")
	case strings.Contains(step, "POD"):
		pod := target.Kubectl("get pods --sort-by=.spec.nodeName -o jsonpath={.items[0].metadata.name} -n " + namespace)
		step = strings.Replace(step, "POD", pod, 1)
		fallthrough
	default:
		target.Kubectl("-n " + namespace + " " + step)
	}
}

const notObserved = "not yet observed"

var (
	// varyingLines matches the lines of times, UIDs and the like.
	varyingLines = regexp.MustCompile(`(?m)^[ -]*(uid|resourceVersion|\w*(Timestamp|Time)|` +
		`kubectl.kubernetes.io/restartedAt|volumeName|volume.kubernetes.io/selected-node): .*\n`)
	// randomSuffix matches the random ends of names.
	randomSuffix = regexp.MustCompile(`-[bcdfghjklmnpqrstvwxz2456789]{5}\b`)
	// daemonNodeAffinity is the node in a daemon pod's affinity.
	daemonNodeAffinity = regexp.MustCompile(`key: metadata.name\s+operator: In\s+values:\s+- \S+`)
	// progressedMessage names the revision before, whenever stock is too slow to see a Recreate happen.
	progressedMessage = regexp.MustCompile(`\S+ has successfully progressed`)
)

// describe lists a namespace's objects whole, and the reasons of their events, without names and times.
func (w *watchedCluster) describe(namespace string) string {
	var objects []string
	events := map[string]bool{}
	hashes := map[string]string{}
	for _, store := range w.stores {
		items, _ := store.ByIndex(cache.NamespaceIndex, namespace)
		for _, item := range items {
			object := item.(*unstructured.Unstructured).DeepCopy()
			if object.GetKind() != "Event" {
				objects = append(objects, splitOffDaemonNode(normalizedYAML(object, hashes))...)
				continue
			}
			involved := object.Object["involvedObject"].(map[string]any)
			if !isIgnoredEvent(involved["kind"], object.Object["reason"]) {
				events[fmt.Sprintln("event:", involved["kind"], object.Object["type"], object.Object["reason"])] = true
			}
		}
	}
	for i := range objects {
		for hash, alias := range hashes {
			objects[i] = strings.ReplaceAll(objects[i], hash, alias)
		}
		objects[i] = progressedMessage.ReplaceAllString(objects[i], "has successfully progressed")
		objects[i] = varyingLines.ReplaceAllString(objects[i], "")
		objects[i] = randomSuffix.ReplaceAllString(objects[i], "-*")
	}
	slices.Sort(objects)
	return strings.Join(objects, "---\n") + strings.Join(slices.Sorted(maps.Keys(events)), "")
}

// splitOffDaemonNode lists a daemon pod and its node apart. Which node stock updates first turns on the order of a map.
func splitOffDaemonNode(object string) []string {
	if node := daemonNodeAffinity.FindString(object); node != "" {
		return []string{strings.Replace(object, node, "its node", 1), node + "\n"}
	}
	return []string{object}
}

// isIgnoredEvent reports whether an event is one of the housekeeping's, or turns on who is quicker.
func isIgnoredEvent(kind, reason any) bool {
	return kind == "PersistentVolumeClaim" || reason == "FailedScheduling"
}

// normalizedYAML also learns what to call a revision's hash.
func normalizedYAML(object *unstructured.Unstructured, hashes map[string]string) string {
	object.SetManagedFields(nil)
	fields := object.Object
	labels := object.GetLabels()
	revision := cmp.Or(object.GetAnnotations()["deployment.kubernetes.io/revision"], fmt.Sprint(fields["revision"]))
	switch object.GetKind() {
	case "Pod":
		// The choice of a node is the scheduler's, and the rest of a status the kubelet's.
		_, bound, _ := unstructured.NestedString(fields, "spec", "nodeName")
		_ = unstructured.SetNestedField(fields, bound, "spec", "nodeName")
		unstructured.RemoveNestedField(fields, "metadata", "labels", "topology.kubernetes.io/zone")
		fields["status"] = fields["status"].(map[string]any)["phase"]
	case "ReplicaSet", "ControllerRevision":
		hash := cmp.Or(labels["pod-template-hash"], labels["controller.kubernetes.io/hash"], labels["controller-revision-hash"])
		if hash != "" {
			hashes[hash] = "revision" + revision
		}
	}
	observed, found, _ := unstructured.NestedInt64(fields, "status", "observedGeneration")
	if found && observed != object.GetGeneration() {
		return notObserved
	}
	if object.GetKind() == "ReplicaSet" {
		unstructured.RemoveNestedField(fields, "metadata", "generation")
		unstructured.RemoveNestedField(fields, "status", "observedGeneration")
	}
	if conditions, found, _ := unstructured.NestedSlice(fields, "status", "conditions"); found {
		byType := map[string]any{}
		for _, condition := range conditions {
			byType[condition.(map[string]any)["type"].(string)] = condition
		}
		_ = unstructured.SetNestedField(fields, byType, "status", "conditions")
	}
	encoded, _ := yaml.Marshal(fields)
	return strings.ReplaceAll(string(encoded), `"`, "")
}
