package plan

import (
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-k8s/muster/internal/analysis/why"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/text"
	"github.com/muster-k8s/muster/internal/driver/sim/apiserver"
)

// drainer models "kubectl drain", run on up to MaxParallel nodes at a time. applyChange has cordoned the nodes.
// A drain evicts the pods that it finds at its start, and ends when those are gone, whatever has arrived since.
// Only a PodDisruptionBudget makes it wait for their replacements.
type drainer struct {
	simulation *simulation
	// all has every drain, in order. A drain moves from waiting to running, and leaves running when it ends.
	all, waiting, running []*nodeDrain
}

// nodeDrain is the drain of one node. Its Outcome is empty until it ends.
type nodeDrain struct {
	Drain
	// found has the pods that were on the node when the drain started. It is nil until then.
	found map[types.UID]bool
	// failed has those whose eviction gave an error after which kubectl does not try again.
	failed map[types.UID]bool
}

func newDrainer(s *simulation) *drainer {
	d := &drainer{simulation: s}
	for _, name := range s.change.drained {
		d.all = append(d.all, &nodeDrain{Drain: Drain{Node: name}, failed: map[types.UID]bool{}})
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
		if d.evictRemaining(drain) {
			i++
			continue
		}
		d.end(drain)
		d.running = slices.Delete(d.running, i, i+1)
		d.startWaiting()
	}
}

func (d *drainer) startWaiting() {
	for len(d.waiting) > 0 && len(d.running) < d.simulation.change.scenario.MaxParallel {
		drain := d.waiting[0]
		drain.found = map[types.UID]bool{}
		for _, pod := range d.drainablePods(drain) {
			drain.found[pod.UID] = true
		}
		d.running = append(d.running, drain)
		d.waiting = d.waiting[1:]
	}
}

// evictRemaining tries to evict each pod that the drain found and that is still there, and reports whether the drain
// must wait for any. An eviction that a PodDisruptionBudget refuses is tried again by the next act.
func (d *drainer) evictRemaining(drain *nodeDrain) (mustWait bool) {
	for _, pod := range d.drainablePods(drain) {
		if !drain.found[pod.UID] || drain.failed[pod.UID] {
			continue
		}
		if pod.Deletion == nil {
			err := d.simulation.sim.API.Evict(pod)
			if apierrors.IsInternalError(err) {
				drain.failed[pod.UID] = true
				continue
			}
			if err == nil {
				drain.Evicted++
			}
		}
		mustWait = true
	}
	return mustWait
}

// end records the outcome of a drain that has nothing left to wait for. As in kubectl, one that has failed does not
// keep the next node from being drained.
func (d *drainer) end(drain *nodeDrain) {
	if len(drain.failed) > 0 {
		drain.Outcome = Stuck
		d.simulation.addToTimeline("the drain of %s fails", drain.Node)
		return
	}
	drain.Outcome = Complete
	drain.Seconds = seconds(d.simulation.elapsed())
	d.simulation.addToTimeline("%s is drained", drain.Node)
}

// drainablePods returns the pods on a drain's node by name, without those that every drain leaves there.
func (d *drainer) drainablePods(drain *nodeDrain) []*cluster.Pod {
	pods := slices.DeleteFunc(slices.Clone(d.simulation.sim.View().PodsOn(drain.Node)), cluster.StaysOnDrain)
	slices.SortFunc(pods, cluster.ByName)
	return pods
}

func (d *drainer) addToReport(report *Report, explainer *why.Explainer) {
	for _, drain := range d.all {
		result := drain.Drain
		if drain.Outcome != Complete {
			result.Outcome = Stuck
			report.Verdict = GetsStuck
		}
		if result.Outcome == Stuck && drain.found != nil {
			result.Why = new(explainer.Explain(explainer.View.Node(drain.Node)))
		}
		report.Drains = append(report.Drains, &result)
		report.Seconds = max(report.Seconds, drain.Seconds)
	}
	d.warnOfReturns(report)
}

// warnOfReturns warns of each workload that has put a new pod on a node since that node's drain started.
func (d *drainer) warnOfReturns(report *Report) {
	nodes := map[cluster.Ref][]string{}
	causes := map[cluster.Ref]string{}
	for _, drain := range d.all {
		for _, pod := range d.drainablePods(drain) {
			stats := d.simulation.workloads.of(pod)
			if drain.found == nil || drain.found[pod.UID] || !pod.Active() || stats == nil {
				continue
			}
			nodes[stats.ref] = append(nodes[stats.ref], drain.Node)
			causes[stats.ref] = "its pods name their node in spec.nodeName"
			if toleration := cluster.CordonToleration(pod); toleration != nil {
				causes[stats.ref] = "its toleration " + why.FormatToleration(toleration) + " covers a cordon"
			}
		}
	}
	for _, ref := range slices.SortedFunc(maps.Keys(nodes), compareRefs) {
		warning := remarkAbout(report.nameOf(ref), ComesBack, "%s comes back to %s despite the drain, because %s",
			text.List(slices.Compact(nodes[ref])), causes[ref])
		report.Warnings = append(report.Warnings, warning)
	}
}
