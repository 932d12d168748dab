package plan

import (
	"slices"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// drainer is where the drains stand.
type drainer struct {
	all, waiting, running []*Drain
}

// drain evicts what it may from the nodes whose turn it is. A node's turn ends when its pods
// have gone, not when they are back elsewhere: only disruption budgets wait for that.
func (t *simulation) drain() {
	d := &t.drainer
	for i := 0; ; {
		if len(d.running) < t.MaxParallel && len(d.waiting) > 0 {
			d.running, d.waiting = append(d.running, d.waiting[0]), d.waiting[1:]
		}
		if i == len(d.running) {
			return
		}
		if drain := d.running[i]; t.evictFrom(drain) {
			drain.Outcome, drain.Seconds, d.running = Complete, seconds(t.elapsed()), slices.Delete(d.running, i, i+1)
			t.addToTimeline("%s is drained", drain.Node)
		} else {
			i++
		}
	}
}

// evictFrom reports whether the node is empty.
func (t *simulation) evictFrom(drain *Drain) (empty bool) {
	pods := slices.DeleteFunc(slices.Clone(t.sim.View().PodsOn(drain.Node)), cluster.StaysOnDrain)
	slices.SortFunc(pods, cluster.ByName)
	for _, pod := range pods {
		if pod.Deletion == nil && t.sim.API.Evict(pod) == nil {
			drain.Evicted++
		}
	}
	return len(pods) == 0
}
