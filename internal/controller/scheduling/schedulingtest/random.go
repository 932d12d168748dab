package schedulingtest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// Store hears of every change to a Random cluster. Objects are never edited once given.
type Store interface {
	Put(cluster.APIObject)
	Remove(cluster.APIObject)
}

// Random is a small, crowded cluster that uses every feature of the default profile.
type Random struct {
	rand   *rand.Rand
	stores []Store
	serial int

	nodes []*corev1.Node
	// templates are used again and again, so that kept work is put to the test.
	templates []*corev1.Pod
	bound     []*corev1.Pod
	nominated []*corev1.Pod
}

var (
	namespaces = []string{"shop", "tools"}
	apps       = []string{"web", "db", "cache", "batch"}
	zones      = []string{"a", "b", "c"}
	images     = []string{"example.com/small:1", "example.com/medium:1", "example.com/large:latest"}
)

// NewRandom makes the cluster that a seed stands for, in each of the stores.
func NewRandom(seed uint64, stores ...Store) *Random {
	c := &Random{rand: rand.New(rand.NewPCG(seed, 0)), stores: stores}
	for _, namespace := range namespaces {
		c.putNamespace(namespace)
		for _, app := range apps {
			c.putReplicaSet(namespace, app)
			c.putDisruptionBudget(namespace, app)
		}
	}
	c.putStorage()
	for range 4 + c.rand.IntN(20) {
		c.nodes = append(c.nodes, c.putNode(c.uniqueName("node")))
	}
	for range 12 {
		c.templates = append(c.templates, c.template())
	}
	return c
}

// Change does something to the cluster, or nothing.
func (c *Random) Change() {
	roll := c.rand.IntN(100)
	switch {
	case roll < 20 && len(c.bound) > 0:
		c.deletePod(oneOf(c, c.bound...).Name)
	case roll < 24 && len(c.bound) > 0:
		c.changePod(c.rand.IntN(len(c.bound)))
	case roll < 27:
		i := c.rand.IntN(len(c.nodes))
		c.nodes[i] = c.putNode(c.nodes[i].Name)
	case roll < 31:
		c.changeNodeKeepingLabels(c.rand.IntN(len(c.nodes)))
	case roll < 32:
		c.nodes = append(c.nodes, c.putNode(c.uniqueName("node")))
	case roll < 33 && len(c.nodes) > 3:
		c.removeNode(c.rand.IntN(len(c.nodes)))
	case roll < 43:
		c.templates[c.rand.IntN(len(c.templates))] = c.template()
	case roll < 44:
		c.putNamespace(oneOf(c, namespaces...))
	case roll < 46:
		c.putService(oneOf(c, namespaces...))
	case roll < 48:
		c.putDisruptionBudget(oneOf(c, namespaces...), oneOf(c, apps...))
	case roll < 51:
		c.changeStorage()
	case roll < 66 && len(c.nominated) > 0:
		c.remove(c.nominated[0])
		c.nominated = c.nominated[1:]
	}
}

// NewPod adds a pending pod, which the caller then settles.
func (c *Random) NewPod() *corev1.Pod {
	pod := oneOf(c, c.templates...).DeepCopy()
	pod.Name = c.uniqueName("pod")
	pod.UID = types.UID(pod.Name)
	if c.chance(4) {
		pod.Spec.Affinity = cluster.Pin(pod.Spec.Affinity, oneOf(c, c.nodes...).Name)
	}
	c.put(pod)
	return pod
}

// Settle takes the victims away and gives the pod its node. With no node, the pod is removed.
func (c *Random) Settle(pod *corev1.Pod, node string, victims []*cluster.Pod) {
	if node == "" {
		c.remove(pod)
		return
	}
	for _, victim := range victims {
		c.deletePod(victim.Name)
	}
	pod = pod.DeepCopy()
	// Stock overlooks a nominee's anti-affinity and claims at times, where Muster does not.
	if len(victims) > 0 && pod.Spec.Affinity == nil && len(pod.Spec.Volumes) == 0 {
		pod.Status.NominatedNodeName = node
		c.nominated = append(c.nominated, pod)
	} else {
		// No two start together, since stock would choose between them by chance.
		pod.Spec.NodeName = node
		pod.Status.Phase = corev1.PodRunning
		pod.Status.StartTime = &metav1.Time{Time: time.Unix(int64(1<<30+c.serial*7919%100_003), 0)}
		c.bound = append(c.bound, pod)
	}
	c.put(pod)
}

func (c *Random) deletePod(name string) {
	i := slices.IndexFunc(c.bound, func(pod *corev1.Pod) bool { return pod.Name == name })
	c.remove(c.bound[i])
	c.bound = slices.Delete(c.bound, i, i+1)
}

// changeNodeKeepingLabels makes the scheduler update its cached results, whereas a change of labels would drop them.
func (c *Random) changeNodeKeepingLabels(i int) {
	node := c.node(c.nodes[i].Name)
	node.Labels = c.nodes[i].Labels
	c.nodes[i] = node
	c.put(node)
}

func (c *Random) removeNode(i int) {
	for _, pod := range slices.Clone(c.bound) {
		if pod.Spec.NodeName == c.nodes[i].Name {
			c.deletePod(pod.Name)
		}
	}
	c.remove(c.nodes[i])
	c.nodes = slices.Delete(c.nodes, i, i+1)
}

// changePod relabels a running pod, has it resized, or starts its deletion.
func (c *Random) changePod(i int) {
	pod := c.bound[i].DeepCopy()
	roll := c.rand.IntN(3)
	switch {
	case roll == 0:
		pod.Labels["app"] = oneOf(c, apps...)
	case roll == 1 && *pod.Spec.Priority == topPriority:
		// Never a victim, since stock goes on counting one that is leaving in some of its trials.
		pod.DeletionTimestamp = &metav1.Time{Time: Now}
	default:
		actual := c.requests()
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{
			Name: "main", AllocatedResources: actual, Resources: &corev1.ResourceRequirements{Requests: actual},
		}}
		if c.chance(30) {
			pod.Status.Conditions = []corev1.PodCondition{{
				Type: corev1.PodResizePending, Status: corev1.ConditionTrue, Reason: corev1.PodReasonInfeasible,
			}}
		}
	}
	c.bound[i] = pod
	c.put(pod)
}

func (c *Random) put(object cluster.APIObject) {
	c.serial++
	object.SetResourceVersion(fmt.Sprint(c.serial))
	for _, store := range c.stores {
		store.Put(object)
	}
}

func (c *Random) remove(object cluster.APIObject) {
	for _, store := range c.stores {
		store.Remove(object)
	}
}

func (c *Random) uniqueName(prefix string) string {
	c.serial++
	return fmt.Sprint(prefix, "-", c.serial)
}

func (c *Random) chance(percent int) bool { return c.rand.IntN(100) < percent }

func oneOf[T any](c *Random, choices ...T) T { return choices[c.rand.IntN(len(choices))] }

// someOf returns nothing or, by the given chance, one or two made things.
func someOf[T any](c *Random, percent int, newOne func() T) []T {
	if !c.chance(percent) {
		return nil
	}
	if c.chance(30) {
		return []T{newOne(), newOne()}
	}
	return []T{newOne()}
}
