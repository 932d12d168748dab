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

// scenariosAtOnce is how many run side by side, each in its own namespace. They mostly wait.
const scenariosAtOnce = 6

// Each scenario runs under stock's controllers and under Muster's, and after each step the two must hold the same.
func TestControllersBehaveAsStocks(t *testing.T) {
	stock, muster := harness.Up(t, "--bare"), harness.Up(t, "--bare")
	stock.StartStock()
	muster.StartMuster("*", "--feature-gates=AllAlpha=false,AllBeta=false")
	var sides [2]*mirror
	for i, c := range []*harness.Cluster{stock, muster} {
		c.StartKubelets()
		c.Muster("node", "add", "--count=3")
		c.Expect("nodes", "{.spec.taints}")
		c.Apply(planFixtures)
		sides[i] = mirrorOf(t, c)
	}
	var running sync.WaitGroup
	turns := make(chan struct{}, scenariosAtOnce)
	for i, scenario := range controllerScenarios() {
		turns <- struct{}{}
		running.Go(func() {
			defer func() { <-turns }()
			t.Run(scenario.name, func(t *testing.T) { scenario.run(t, sides, fmt.Sprint("scenario-", i)) })
		})
	}
	running.Wait()
}

func (s controllerScenario) run(t *testing.T, sides [2]*mirror, namespace string) {
	for _, side := range sides {
		c := side.In(t)
		c.Kubectl("create namespace " + namespace)
		c.Expect("serviceaccounts -n "+namespace, "{.metadata.name}", "default")
	}
	var last string
	for _, step := range s.steps {
		step = strings.ReplaceAll(step, "NAMESPACE", namespace)
		for _, side := range sides {
			side.take(side.In(t), namespace, step)
		}
		changed := time.Now()
		if err := harness.Await(func() error {
			theirs, ours := sides[0].describe(namespace), sides[1].describe(namespace)
			if both := theirs + ours; both != last {
				last, changed = both, time.Now()
			}
			switch awaited, waits := strings.CutPrefix(step, until); {
			case theirs != ours:
				return fmt.Errorf("-stock +Muster:\n%s", gocmp.Diff(strings.Split(theirs, "\n"), strings.Split(ours, "\n")))
			case strings.Contains(ours, unobserved), waits && !strings.Contains(ours, awaited):
				return fmt.Errorf("neither gets there:\n%s", ours)
			case time.Since(changed) < harness.StillFor:
				return errors.New("objects keep changing")
			}
			return nil
		}); err != nil {
			t.Fatalf("after %s\n%v", step, err)
		}
	}
}

// mirror holds the objects of a cluster that are compared.
type mirror struct {
	*harness.Cluster
	stores []cache.Indexer
}

func mirrorOf(t *testing.T, c *harness.Cluster) *mirror {
	m, informers := &mirror{Cluster: c}, dynamicinformer.NewDynamicSharedInformerFactory(dynamic.NewForConfigOrDie(c.Config), 0)
	for _, kind := range []cluster.Kind{
		cluster.KindDeployment, cluster.KindReplicaSet, cluster.KindReplicationController, cluster.KindStatefulSet,
		cluster.KindDaemonSet, cluster.KindControllerRevision, cluster.KindPod, cluster.KindClaim,
	} {
		m.stores = append(m.stores, informers.ForResource(kind.GroupVersion().WithResource(kind.Resource())).Informer().GetIndexer())
	}
	m.stores = append(m.stores, informers.ForResource(cluster.KindPod.GroupVersion().WithResource("events")).Informer().GetIndexer())
	informers.Start(t.Context().Done())
	informers.WaitForCacheSync(t.Context().Done())
	return m
}

// take does one step: a manifest, or a command of kubectl, in which POD is a pod on the first node.
func (*mirror) take(c *harness.Cluster, namespace, step string) {
	switch {
	case strings.HasPrefix(step, until):
	case strings.HasPrefix(step, "---"):
		c.Run(step, "kubectl", "apply", "-n", namespace, "-f", "-")
	case strings.Contains(step, "POD"):
		step = strings.Replace(step, "POD", c.Kubectl("get pods --sort-by=.spec.nodeName -o jsonpath={.items[0].metadata.name} -n "+namespace), 1)
		fallthrough
	default:
		c.Kubectl("-n " + namespace + " " + step)
	}
}

const unobserved = "not yet observed"

var (
	// varying matches the lines of times, UIDs and the like.
	varying = regexp.MustCompile(`(?m)^[ -]*(uid|resourceVersion|\w*(Timestamp|Time)|kubectl.kubernetes.io/restartedAt|volumeName|volume.kubernetes.io/selected-node): .*\n`)
	// generated matches the random ends of names.
	generated = regexp.MustCompile(`-[bcdfghjklmnpqrstvwxz2456789]{5}\b`)
	// pin is the node in a daemon pod's affinity.
	pin = regexp.MustCompile(`key: metadata.name\s+operator: In\s+values:\s+- \S+`)
	// progressed names the revision before, whenever stock is too slow to see a Recreate happen.
	progressed = regexp.MustCompile(`\S+ has successfully progressed`)
)

// describe lists a namespace's objects whole, and the reasons of their events, without names and times.
func (m *mirror) describe(namespace string) string {
	var texts []string
	events, hashes := map[string]bool{}, map[string]string{}
	for _, store := range m.stores {
		items, _ := store.ByIndex(cache.NamespaceIndex, namespace)
		for _, item := range items {
			object := item.(*unstructured.Unstructured).DeepCopy()
			if object.GetKind() != "Event" {
				texts = append(texts, unpinned(textOf(object, hashes))...)
			} else if about := object.Object["involvedObject"].(map[string]any); !racy(about["kind"], object.Object["reason"]) {
				events[fmt.Sprintln("event:", about["kind"], object.Object["type"], object.Object["reason"])] = true
			}
		}
	}
	for i := range texts {
		for hash, alias := range hashes {
			texts[i] = strings.ReplaceAll(texts[i], hash, alias)
		}
		texts[i] = progressed.ReplaceAllString(texts[i], "has successfully progressed")
		texts[i] = generated.ReplaceAllString(varying.ReplaceAllString(texts[i], ""), "-*")
	}
	slices.Sort(texts)
	return strings.Join(texts, "---\n") + strings.Join(slices.Sorted(maps.Keys(events)), "")
}

// unpinned lists a daemon pod and its node apart. Which node stock updates first turns on the order of a map.
func unpinned(text string) []string {
	if node := pin.FindString(text); node != "" {
		return []string{strings.Replace(text, node, "its node", 1), node + "\n"}
	}
	return []string{text}
}

// racy reports whether an event is one of the housekeeping's, or turns on who is quicker.
func racy(kind, reason any) bool {
	return kind == "PersistentVolumeClaim" || reason == "FailedScheduling"
}

// textOf also learns what to call a revision's hash.
func textOf(object *unstructured.Unstructured, hashes map[string]string) string {
	object.SetManagedFields(nil)
	fields, labels := object.Object, object.GetLabels()
	revision := cmp.Or(object.GetAnnotations()["deployment.kubernetes.io/revision"], fmt.Sprint(fields["revision"]))
	switch object.GetKind() {
	case "Pod":
		// The choice of a node is the scheduler's, and the rest of a status the kubelet's.
		_, bound, _ := unstructured.NestedString(fields, "spec", "nodeName")
		_ = unstructured.SetNestedField(fields, bound, "spec", "nodeName")
		unstructured.RemoveNestedField(fields, "metadata", "labels", "topology.kubernetes.io/zone")
		fields["status"] = fields["status"].(map[string]any)["phase"]
	case "ReplicaSet", "ControllerRevision":
		if hash := cmp.Or(labels["pod-template-hash"], labels["controller.kubernetes.io/hash"], labels["controller-revision-hash"]); hash != "" {
			hashes[hash] = "revision" + revision
		}
	}
	if observed, found, _ := unstructured.NestedInt64(fields, "status", "observedGeneration"); found && observed != object.GetGeneration() {
		return unobserved
	}
	if object.GetKind() == "ReplicaSet" { // it may be scaled in fewer steps or more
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
	text, _ := yaml.Marshal(fields)
	return strings.ReplaceAll(string(text), `"`, "")
}
