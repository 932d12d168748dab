package scheduling

import (
	"slices"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/scheduler"
)

// nominations are the promises of nodes to pods for which room is being made.
type nominations struct {
	byPod  map[cluster.Ref]string
	byNode map[string][]*cluster.Pod
	// nodes lists the keys of byNode, sorted.
	nodes []string
}

func (n *nominations) nodeOf(pod *cluster.Pod) string {
	if len(n.byPod) == 0 {
		return ""
	}
	return n.byPod[pod.Ref()]
}

// competitors returns the other pods that were promised the node, and that this one cannot displace.
func (n *nominations) competitors(pod *cluster.Pod, node *scheduler.Node) []*cluster.Pod {
	if len(n.byPod) == 0 {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(n.byNode[node.Object.Name]), func(other *cluster.Pod) bool {
		return other.UID == pod.UID || other.Shape.Priority() < pod.Shape.Priority()
	})
}

// nominate promises the pod a node or, for "", nothing. It reports whether that ended
// a promise, and so may have freed room.
func (p *placer) nominate(pod *cluster.Pod, node string) (freed bool) {
	n := &p.nominations
	old := n.nodeOf(pod)
	if old != "" {
		i := slices.IndexFunc(n.byNode[old], func(other *cluster.Pod) bool { return other.Ref() == pod.Ref() })
		p.observeNomination(old, n.byNode[old][i], -1)
		delete(n.byPod, pod.Ref())
		if n.byNode[old] = slices.Delete(n.byNode[old], i, i+1); len(n.byNode[old]) == 0 {
			delete(n.byNode, old)
			n.nodes = slices.DeleteFunc(n.nodes, func(name string) bool { return name == old })
		}
	}
	if node != "" {
		if i, found := slices.BinarySearch(n.nodes, node); !found {
			n.nodes = slices.Insert(n.nodes, i, node)
		}
		n.byPod[pod.Ref()], n.byNode[node] = node, append(n.byNode[node], pod)
		p.observeNomination(node, pod, 1)
	}
	return old != "" && old != node
}

func (p *placer) observeNomination(name string, pod *cluster.Pod, change int) {
	for _, observer := range p.residentObservers {
		observer.ObserveResident(pod.Shape, change)
	}
	if node := p.nodes.get(name); node != nil {
		p.nodes.logChange(node, 0)
	}
}
