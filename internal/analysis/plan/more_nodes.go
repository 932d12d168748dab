package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-k8s/muster/internal/controller/simnode"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// maxNodeTemplates is how many kinds of node are tried on pods that have no room.
const maxNodeTemplates = 12

// emptyNodeLike returns a healthy node like the model, with nothing on it and no name.
func emptyNodeLike(model *corev1.Node) *corev1.Node {
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Labels: maps.Clone(model.Labels)},
		Spec: corev1.NodeSpec{Taints: slices.DeleteFunc(slices.Clone(model.Spec.Taints), func(taint corev1.Taint) bool {
			return strings.HasPrefix(taint.Key, "node.kubernetes.io/") || taint.Key == "ToBeDeletedByClusterAutoscaler"
		})},
		Status: corev1.NodeStatus{Capacity: model.Status.Capacity, Allocatable: model.Status.Allocatable, DeclaredFeatures: model.Status.DeclaredFeatures},
	}
	delete(node.Labels, corev1.LabelHostname)
	return node
}

func (t *simulation) addNodes(model *corev1.Node, count int) (names []string, err error) {
	for len(names) < count {
		t.addedNodes++
		node := simnode.MarkReady(emptyNodeLike(model), t.sim.Now())
		node.Name = fmt.Sprint("new-node-", t.addedNodes)
		if t.sim.API.Get(cluster.RefOf(node)) != nil {
			continue
		}
		metav1.SetMetaDataLabel(&node.ObjectMeta, corev1.LabelHostname, node.Name)
		if drivers, _ := t.baseline.start.Get(cluster.Ref{Kind: cluster.KindCSINode, Name: model.Name}).(*storagev1.CSINode); drivers != nil {
			err = t.sim.API.Put(&storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: node.Name}, Spec: drivers.Spec})
		}
		if err = cmp.Or(err, t.sim.API.Put(node)); err != nil {
			return nil, err
		}
		names = append(names, node.Name)
	}
	return names, nil
}

// nodeTemplates returns one node of each kind, the commonest first. Kinds that have been lost altogether are left out.
func chooseNodeTemplates(nodes []*corev1.Node, lostZones []string) (models []*corev1.Node) {
	counts, keys := map[string]int{}, map[*corev1.Node]string{}
	for _, node := range nodes {
		if slices.Contains(lostZones, zoneOf(node)) {
			continue
		}
		like := emptyNodeLike(node)
		maps.DeleteFunc(like.Labels, func(_, value string) bool { return value == node.Name })
		key := fmt.Sprint(like.Labels, like.Spec.Taints, like.Status.Allocatable.Cpu(), like.Status.Allocatable.Memory().ScaledValue(9))
		if counts[key]++; counts[key] == 1 {
			models, keys[node] = append(models, node), key
		}
	}
	slices.SortStableFunc(models, func(a, b *corev1.Node) int { return counts[keys[b]] - counts[keys[a]] })
	return models
}

// unschedulablePods returns the pods that the change has left with no node, and that another node could help.
func (t *simulation) unschedulablePods(r *Report) (pods []*cluster.Pod) {
	stuck := map[*workloadStats]bool{}
	for _, w := range r.Workloads {
		stuck[t.workloads.stats[w.ref]] = w.Outcome == Stuck
	}
	for _, pod := range t.sim.View().Pods.All() {
		if pod.NodeName == "" && pod.Active() && pod.PinnedTo == "" && stuck[t.workloads.of(pod)] {
			pods = append(pods, pod)
		}
	}
	return pods
}

// findMoreNodes goes on with the simulation, and adds nodes until every pod has one. It returns
// nil if no kind of node that the cluster has would do.
func (t *simulation) findMoreNodes(r *Report) (more []MoreNodes, err error) {
	if r.Verdict == OK || !r.Settled || len(t.unschedulablePods(r)) == 0 {
		return nil, nil
	}
	models := t.change.nodeTemplates()
	for helped := true; helped; {
		helped = false
		for _, model := range models[:min(len(models), maxNodeTemplates)] {
			count, err := t.fillWith(model, r)
			if err != nil {
				return nil, err
			}
			if i := slices.IndexFunc(more, func(m MoreNodes) bool { return m.Like == model.Name }); i >= 0 {
				more[i].Count += count
			} else if count > 0 {
				more = append(more, MoreNodes{count, model.Name})
			}
			if helped = helped || count > 0; len(t.unschedulablePods(r)) == 0 {
				return more, nil
			}
		}
	}
	return nil, nil
}

// fillWith adds nodes like the model for as long as they take homeless pods, and returns how many did.
func (t *simulation) fillWith(model *corev1.Node, r *Report) (used int, err error) {
	for batch := 1; len(t.unschedulablePods(r)) > 0; {
		names, err := t.addNodes(model, batch)
		if err == nil {
			_, err = t.settle()
		}
		if err != nil {
			return 0, err
		}
		taken, most := 0, 0
		for _, name := range names {
			if guests := len(t.drainablePods(name)); guests > 0 {
				taken, most = taken+1, max(most, guests)
			}
		}
		if used += taken; taken < batch {
			break
		}
		// Half of what seems to be needed, so that the last few are added one at a time.
		batch = max(len(t.unschedulablePods(r))/most/2, 1)
	}
	return used, nil
}
