package placement

import (
	"fmt"
	"slices"
	"strings"

	"github.com/muster-k8s/muster/internal/cluster"
	"github.com/muster-k8s/muster/scheduler"
)

// Diagnosis is why a pod fits on no node.
type Diagnosis struct {
	// Message is the text of the pod's PodScheduled condition.
	Message string
	wakeOn  Events
	// poll is set if a plugin that promises nothing had a part in it.
	poll bool
}

const outsidePin = "node(s) didn't satisfy plugin(s) [NodeAffinity]"

func (p *placer) diagnose(pod *cluster.Pod, e *entry) *Diagnosis {
	if e.diagnosis != nil {
		return e.diagnosis
	}
	d := &Diagnosis{wakeOn: NodeChanged}
	total := len(p.nodes.nodes)
	switch plugin := e.refusal(); {
	case total == 0:
		d.Message = "no nodes available to schedule pods"
	case plugin >= 0:
		d.blame(e.profile.Filters[plugin])
		d.Message = fmt.Sprintf("0/%d nodes are available: %s.", total, strings.Join(e.refusals[plugin].Reasons, ", "))
	default:
		var reasons tally
		candidates := p.candidatesFor(pod)
		reasons.add(total-len(candidates), outsidePin)
		for i := range candidates {
			if plugin, rejection := e.firstRejection(&candidates[i]); rejection != nil {
				d.blame(e.profile.Filters[plugin])
				reasons.add(1, rejection.Reasons...)
			}
		}
		d.Message = reasons.summary(total)
	}
	if pod.PinnedTo == "" {
		e.diagnosis = d
	}
	return d
}

// candidatesFor returns every node, or the one that the pod is pinned to.
func (p *placer) candidatesFor(pod *cluster.Pod) []scheduler.Node {
	if pod.PinnedTo == "" {
		return p.nodes.nodes
	}
	if node := p.nodes.get(pod.PinnedTo); node != nil {
		return p.nodes.nodes[node.Index : node.Index+1]
	}
	return nil
}

func (d *Diagnosis) blame(plugin scheduler.Plugin) {
	if waker, ok := plugin.(Waker); ok {
		d.wakeOn |= waker.WakesOn()
		return
	}
	d.wakeOn = anyEvent
	d.poll = d.poll || scopeOf(plugin) == scheduler.ClusterScope
}

// tally counts nodes by reason.
type tally map[string]int

func (t *tally) add(nodes int, reasons ...string) {
	if nodes == 0 {
		return
	}
	if *t == nil {
		*t = tally{}
	}
	for _, reason := range reasons {
		(*t)[reason] += nodes
	}
}

func (t *tally) summary(total int) string {
	parts := make([]string, 0, len(*t))
	for reason, nodes := range *t {
		parts = append(parts, fmt.Sprintf("%d %s", nodes, reason))
	}
	slices.Sort(parts)
	return fmt.Sprintf("0/%d nodes are available: %s.", total, strings.Join(parts, ", "))
}
