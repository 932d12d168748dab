package plan

import (
	"slices"

	"github.com/muster-k8s/muster/internal/analysis/why"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/driver/sim/apiserver"
)

// drainer models "kubectl drain", run on up to MaxParallel nodes at a time. applyChange has cordoned the nodes.
// A drain ends when the node's pods are gone. Only a PodDisruptionBudget makes it wait for their replacements.
type drainer struct {
	simulation *simulation
	// all has every drain, in order. A drain moves from waiting to running, and leaves running when it completes.
	all, waiting, running []*Drain
}

func newDrainer(s *simulation) *drainer {
	d := &drainer{simulation: s}
	for _, name := range s.change.drained {
		d.all = append(d.all, &Drain{Node: name})
	}
	d.waiting = d.all
	return d
}

// observe does nothing, because act reads the pods from the view.
func (*drainer) observe(apiserver.Event) {}

func (d *drainer) act() {
	d.startWaiting()
	for i := 0; i < len(d.running); {
		drain := d.running[i]
		pods := d.simulation.drainablePods(drain.Node)
		if len(pods) > 0 {
			d.evict(drain, pods)
			i++
			continue
		}
		drain.Outcome = Complete
		drain.Seconds = seconds(d.simulation.elapsed())
		d.simulation.addToTimeline("%s is drained", drain.Node)
		d.running = slices.Delete(d.running, i, i+1)
		d.startWaiting()
	}
}

func (d *drainer) startWaiting() {
	for len(d.waiting) > 0 && len(d.running) < d.simulation.change.scenario.MaxParallel {
		d.running = append(d.running, d.waiting[0])
		d.waiting = d.waiting[1:]
	}
}

// evict tries to evict each pod. An eviction that a PodDisruptionBudget refuses is tried again by the next act.
func (d *drainer) evict(drain *Drain, pods []*cluster.Pod) {
	slices.SortFunc(pods, cluster.ByName)
	for _, pod := range pods {
		if pod.Deletion != nil {
			continue
		}
		if err := d.simulation.sim.API.Evict(pod); err == nil {
			drain.Evicted++
		}
	}
}

func (d *drainer) addToReport(report *Report, explainer *why.Explainer) {
	for _, drain := range d.all {
		result := *drain
		if drain.Outcome != Complete {
			result.Outcome = Stuck
			report.Verdict = GetsStuck
		}
		if slices.Contains(d.running, drain) {
			result.Why = new(explainer.Explain(explainer.View.Node(drain.Node)))
		}
		report.Drains = append(report.Drains, &result)
		report.Seconds = max(report.Seconds, drain.Seconds)
	}
}

// drainablePods returns a new slice of the pods on a node, without its DaemonSet pods and mirror pods.
func (s *simulation) drainablePods(node string) []*cluster.Pod {
	return slices.DeleteFunc(slices.Clone(s.sim.View().PodsOn(node)), cluster.StaysOnDrain)
}
