package scheduling

import (
	"slices"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/scheduler"
)

// nominations indexes the pending pods that have a nominatedNodeName. Such a pod has usually preempted others on
// that node, and is waiting for them to terminate. The nomination stops pods of equal or lower priority from taking
// the room first. An assumed pod is not in the index, because it already counts on its node.
type nominations struct {
	byPod  map[cluster.Ref]string
	byNode map[string][]*cluster.Pod
	// nodes holds the keys of byNode, sorted, so that iteration is deterministic.
	nodes []string
}

// nodeOf returns the name of the node that the pod is nominated to, or "".
func (n *nominations) nodeOf(pod *cluster.Pod) string {
	if len(n.byPod) == 0 {
		return ""
	}
	return n.byPod[pod.Ref()]
}

// competitors returns the other pods that are nominated to the node, and whose priority is at least the pod's.
func (n *nominations) competitors(pod *cluster.Pod, node *scheduler.Node) []*cluster.Pod {
	if len(n.byPod) == 0 {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(n.byNode[node.Object.Name]), func(other *cluster.Pod) bool {
		return other.UID == pod.UID || other.Shape.Priority() < pod.Shape.Priority()
	})
}

func (n *nominations) add(pod *cluster.Pod, node string) {
	if i, found := slices.BinarySearch(n.nodes, node); !found {
		n.nodes = slices.Insert(n.nodes, i, node)
	}
	n.byPod[pod.Ref()] = node
	n.byNode[node] = append(n.byNode[node], pod)
}

// remove ends the pod's nomination to the node. It returns the version of the pod that was added, whose shape
// may differ from the current one.
func (n *nominations) remove(pod cluster.Ref, node string) *cluster.Pod {
	i := slices.IndexFunc(n.byNode[node], func(other *cluster.Pod) bool { return other.Ref() == pod })
	added := n.byNode[node][i]
	delete(n.byPod, pod)
	n.byNode[node] = slices.Delete(n.byNode[node], i, i+1)
	if len(n.byNode[node]) == 0 {
		delete(n.byNode, node)
		n.nodes = slices.DeleteFunc(n.nodes, func(name string) bool { return name == node })
	}
	return added
}

// nominate records that the pod is nominated to the node, or to no node if that is "". It reports whether the
// pod gave up a nomination to a different node, which may leave room there for other pods.
func (p *placer) nominate(pod *cluster.Pod, node string) (freed bool) {
	oldNode := p.nominations.nodeOf(pod)
	if oldNode != "" {
		oldPod := p.nominations.remove(pod.Ref(), oldNode)
		p.observeNomination(oldNode, oldPod, -1)
	}
	if node != "" {
		p.nominations.add(pod, node)
		p.observeNomination(node, pod, 1)
	}
	return oldNode != "" && oldNode != node
}

// observeNomination tells the plugins that a nomination was added (1) or removed (-1). It also logs the node
// as changed, which drops every cached diagnosis.
func (p *placer) observeNomination(nodeName string, pod *cluster.Pod, change int) {
	for _, observer := range p.residentObservers {
		observer.ObserveResident(pod.Shape, change)
	}
	if node := p.nodes.get(nodeName); node != nil {
		p.nodes.logChange(node)
	}
}
