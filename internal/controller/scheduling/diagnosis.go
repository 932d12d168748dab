package scheduling

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster-k8s/muster/scheduler"
)

// diagnosis is why a pod fits on no node, and what preemption can do about it.
type diagnosis struct {
	// message is the text of the pod's PodScheduled condition.
	message   string
	requeueOn Events
	// poll is set if a plugin had a part in it that may change its mind with no event.
	poll bool

	// preemption has no node if preemption is not to happen.
	preemption preemptionCandidate
	// keepsNomination is set if an earlier preemption may yet make room.
	keepsNomination bool
}

const notPinnedNode = "node(s) didn't satisfy plugin(s) [NodeAffinity]"

func (a attempt) diagnose(now time.Time) *diagnosis {
	shared := a.pod.PinnedTo == "" && a.nominations.nodeOf(a.pod) == ""
	if shared && a.diagnosis != nil {
		return a.diagnosis
	}
	d := &diagnosis{requeueOn: NodeChanged}
	total := len(a.nodes.nodes)
	if total == 0 {
		d.message = "no nodes available to schedule pods"
		return d
	}
	var crowded []*scheduler.Node
	if plugin := a.rejectingPreFilter(); plugin >= 0 {
		d.addRejectingPlugin(a.profile.Filters[plugin])
		d.message = fmt.Sprintf("0/%d nodes are available: %s.", total, strings.Join(a.preFilterRejections[plugin].Reasons, ", "))
	} else {
		var reasons reasonCounts
		candidates := a.candidates()
		reasons.add(total-len(candidates), notPinnedNode)
		for i := range candidates {
			plugin, rejection := a.filterNode(&candidates[i])
			if rejection == nil {
				continue
			}
			d.addRejectingPlugin(a.profile.Filters[plugin])
			if reasons.add(1, rejection.Reasons...); rejection.Preemptible {
				crowded = append(crowded, &candidates[i])
			}
		}
		d.message = reasons.summary(total)
	}
	if a.profile.Preemption != nil {
		d.message += " preemption: " + a.planPreemption(d, crowded, now)
	}
	if shared && d.preemption.node == "" {
		a.diagnosis = d
	}
	return d
}

// candidates returns every node, or the one that the pod is pinned to.
func (a attempt) candidates() []scheduler.Node {
	if a.pod.PinnedTo == "" {
		return a.nodes.nodes
	}
	if node := a.nodes.get(a.pod.PinnedTo); node != nil {
		return a.nodes.nodes[node.Index : node.Index+1]
	}
	return nil
}

func (d *diagnosis) addRejectingPlugin(plugin scheduler.Plugin) {
	if waker, ok := plugin.(Waker); ok {
		d.requeueOn |= waker.WakesOn()
		return
	}
	d.requeueOn = anyEvent
	_, readsMore := plugin.(scheduler.Stamped)
	d.poll = d.poll || readsMore || scopeOf(plugin) == scheduler.ClusterScope
}

// reasonCounts counts nodes by reason.
type reasonCounts map[string]int

func (t *reasonCounts) add(nodes int, reasons ...string) {
	if nodes == 0 {
		return
	}
	if *t == nil {
		*t = reasonCounts{}
	}
	for _, reason := range reasons {
		(*t)[reason] += nodes
	}
}

func (t *reasonCounts) summary(total int) string {
	parts := make([]string, 0, len(*t))
	for reason, nodes := range *t {
		parts = append(parts, fmt.Sprintf("%d %s", nodes, reason))
	}
	slices.Sort(parts)
	return fmt.Sprintf("0/%d nodes are available: %s.", total, strings.Join(parts, ", "))
}
