package why

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/controller/scheduling"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/text"
	"github.com/muster-k8s/muster/scheduler"
)

// asServed returns the pod as the scheduler here can judge it, whichever scheduler it asks for.
func (e *Explainer) asServed(pod *cluster.Pod) *cluster.Pod {
	if e.scheduler().Serves(pod.Spec().SchedulerName) {
		return pod
	}
	renamed, spec := *pod, *pod.Shape.Pod
	spec.Spec.SchedulerName = e.scheduler().Name()
	renamed.Shape = scheduler.NewShape(&spec)
	return &renamed
}

func (e *Explainer) examineUnplaced(pod *cluster.Pod) *trouble {
	since, name := pod.Created.Time(), cmp.Or(pod.Spec().SchedulerName, corev1.DefaultSchedulerName)
	unplaced := func(causes ...*Finding) *trouble {
		return troubleOf(Unschedulable, worst(causes...), since, "cannot be placed", "cannot be placed", causes...)
	}
	unseen := stuck(SchedulerMissing, fmt.Sprintf("it asks for the scheduler %q, and none of that name has looked at it", name), "start that scheduler", "correct spec.schedulerName")
	switch {
	case len(pod.Spec().SchedulingGates) > 0:
		var gates []string
		for _, gate := range pod.Spec().SchedulingGates {
			gates = append(gates, gate.Name)
		}
		return unplaced(stuck(SchedulingGated, "it has the scheduling "+text.Plural(len(gates), "gate ", "gates ")+text.List(gates),
			"check the controller that should lift "+gates[0], "remove it from spec.schedulingGates"))
	case pod.NominatedNode != "":
		return troubleOf(Starting, Progressing, since, "waits for preempted pods to make room", "wait for preempted pods to make room")
	case pod.Unscheduled == nil && name != corev1.DefaultSchedulerName && (!e.recent(since) || !e.hasPlaced(name)):
		return unplaced(unseen)
	}
	if causes := e.obstacles(pod); len(causes) > 0 {
		return unplaced(causes...)
	}
	switch {
	case pod.Unscheduled != nil && (e.Partial || !e.recent(pod.Unscheduled.LastTransitionTime.Time) || len(pod.Spec().ResourceClaims) > 0):
		return unplaced(stuck(Unschedulable, "its scheduler says: "+pod.Unscheduled.Message))
	case pod.Unscheduled == nil && !e.recent(since):
		unseen.mends = unseen.mends[:1]
		return unplaced(unseen)
	}
	return troubleOf(Starting, Progressing, since, "is about to be placed", "are about to be placed")
}

// hasPlaced reports whether a scheduler of that name has left a trace on any pod.
func (e *Explainer) hasPlaced(name string) bool {
	return slices.ContainsFunc(e.View.Pods.All(), func(pod *cluster.Pod) bool { return pod.Spec().SchedulerName == name && pod.Bound != 0 })
}

// hurdle is a kind of obstacle. The lower ones say more about what a node is for, so a
// node is counted under its lowest.
type hurdle uint8

const (
	wrongPool hurdle = iota
	reserved
	farFromVolume
	down
	cordoned
	repelled
	objectedTo
	unaccompanied
	skewed
	portTaken
	otherHurdle
	full
	hurdleCount
)

func (e *Explainer) hurdleOf(pod *cluster.Pod, node scheduling.RejectedNode, obstacle scheduling.FilterFailure) hurdle {
	switch reason := obstacle.Reasons[0]; obstacle.Plugin {
	case "NodeAffinity", "NodeName":
		return wrongPool
	case "TaintToleration":
		switch {
		case len(foreignTaints(pod.Spec(), node.Object)) > 0:
		case e.nodeDown(node.Object) != nil:
			return down
		case node.Unschedulable:
			return cordoned
		}
		return reserved
	case "NodeUnschedulable":
		return cordoned
	case "VolumeBinding", "VolumeZone":
		return farFromVolume
	case "InterPodAffinity":
		if strings.Contains(reason, "existing pods") {
			return objectedTo
		} else if strings.Contains(reason, "anti-affinity") {
			return repelled
		}
		return unaccompanied
	case "PodTopologySpread":
		return skewed
	case "NodePorts":
		return portTaken
	case "NodeResourcesFit":
		return full
	}
	return otherHurdle
}

// obstacles returns why a pod fits on no node. It returns nothing if one would do, or if that cannot be told.
func (e *Explainer) obstacles(pod *cluster.Pod) []*Finding {
	if e.Partial {
		return nil
	}
	if claim := e.claims(pod); claim != nil {
		return []*Finding{claim}
	}
	nodes, everywhere := e.scheduler().FilterFailures(e.asServed(pod))
	switch {
	case everywhere != nil && everywhere.Plugin == "Unsupported":
		return nil // another scheduler may know better, and Muster's has said so on the pod
	case everywhere != nil:
		return []*Finding{stuck(Unschedulable, strings.Join(everywhere.Reasons, ", "))}
	case len(nodes) == 0:
		return []*Finding{stuck(NoNodes, "there is no node for it", "add a node")}
	}
	var groups [hurdleCount]crowd
	for _, node := range nodes {
		lowest := hurdleCount
		for _, obstacle := range node.Obstacles {
			if h := e.hurdleOf(pod, node, obstacle); h < lowest {
				if lowest = h; groups[h].reason == "" {
					groups[h].reason = obstacle.Reasons[0]
				}
			}
		}
		if lowest == hurdleCount {
			return nil
		}
		groups[lowest].nodes = append(groups[lowest].nodes, node.Node)
	}
	return e.describe(pod, &groups, len(nodes))
}

// describe leaves out the nodes that are meant for other pods, unless there are no others.
func (e *Explainer) describe(pod *cluster.Pod, groups *[hurdleCount]crowd, total int) (causes []*Finding) {
	first := farFromVolume
	switch elsewhere := len(groups[wrongPool].nodes); total {
	case elsewhere:
		return []*Finding{e.noNodeSelected(pod.Spec())}
	case elsewhere + len(groups[reserved].nodes):
		first = reserved
	}
	usable := 0
	for _, group := range groups[first:] {
		usable += len(group.nodes)
	}
	for h := hurdleCount - 1; h >= first; h-- {
		if group := groups[h]; len(group.nodes) > 0 {
			group.usable, group.total = usable, total
			causes = append(causes, e.describeHurdle(h, pod, group))
		}
	}
	return causes
}

// crowd is the nodes that have one hurdle.
type crowd struct {
	nodes []*scheduler.Node
	// reason is the plugin's own word for it.
	reason string
	// usable is how many of the total the pod could be meant for.
	usable, total int
}

// say makes the nodes the subject of a verb.
func (c crowd) say(one, many string) string {
	count, all := len(c.nodes), "both nodes "
	if count > 2 {
		all = fmt.Sprintf("all %d nodes ", count)
	}
	switch count {
	case 1:
		return c.nodes[0].Object.Name + " " + one
	case c.total:
		return all + many
	case c.usable:
		return all + "that it may use " + many
	}
	names := make([]string, count)
	for i, node := range c.nodes {
		names[i] = node.Object.Name
	}
	slices.Sort(names)
	return text.List(names) + " " + many
}
