package scheduling

import (
	"slices"
	"time"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/scheduler"
)

// attempt is one pod's turn.
type attempt struct {
	*placer
	*cacheEntry
	pod     *cluster.Pod
	profile *activeProfile
}

// beginAttempt brings the pod's evaluation up to date. The caller calls end when it has done.
func (p *placer) beginAttempt(pod *cluster.Pod) attempt {
	profile := p.profileFor(pod)
	e := p.cache.open(p.cacheKeyOf(pod), profile.Profile, profile.stamp(pod.Shape), p.nodes, &p.scratch)
	if pod.PinnedTo != "" && slices.ContainsFunc(e.filters, isPinSensitive) {
		e.consistent = true
		e = &cacheEntry{shapePlugins: newShapePlugins(profile.Profile, shapeWithPin(pod), p.nodes, false)}
	}
	return attempt{p, e, pod, profile}
}

func (a attempt) end() { a.consistent = true }

func isPinSensitive(filter scheduler.Filter) bool {
	_, sensitive := filter.(PinSensitive)
	return sensitive
}

// shapeWithPin is the pod's shape with its pin, if it has one, put back.
func shapeWithPin(pod *cluster.Pod) *scheduler.Shape {
	if pod.PinnedTo == "" {
		return pod.Shape
	}
	whole := *pod.Shape.Pod
	whole.Spec.Affinity = cluster.RequireNode(whole.Spec.Affinity, pod.PinnedTo)
	return scheduler.NewShape(&whole)
}

// findNode returns the best node for the pod, or nil if none fits.
func (a attempt) findNode() *scheduler.Node {
	if a.rejectingPreFilter() >= 0 {
		return nil
	}
	if a.pod.PinnedTo != "" {
		return a.nodeIfFits(a.pod.PinnedTo)
	}
	if node := a.nodeIfFits(a.nominations.nodeOf(a.pod)); node != nil {
		return node
	}

	if !a.key.ranked {
		return a.bestOfSample(a.profile.sampleSize(len(a.nodes.nodes)))
	}

	// Nodes whose room is promised to other pods sit this one out.
	var promised []*scheduler.Node
	for _, name := range a.nominations.nodes {
		if node := a.nodes.get(name); node != nil && a.ranking.classOf[node.Index] != none && !a.fits(node) {
			a.ranking.removeFromClass(node.Index)
			promised = append(promised, node)
		}
	}
	best := a.ranking.bestNode(a.shapePlugins, a.nodes, &a.scratch)
	for _, node := range promised {
		a.ranking.update(a.shapePlugins, a.nodes, node)
	}
	if best != nil && !a.fits(best) {
		panic("a filter plugin changed its answer about node " + best.Object.Name + " outside the scope that it declares")
	}
	return best
}

// bestOfSample returns the best of the next so many feasible nodes from the cursor, which it moves on.
func (a attempt) bestOfSample(sample int) *scheduler.Node {
	s, nodes := &a.scratch, a.nodes.nodes
	s.candidates, s.ranks = s.candidates[:0], s.ranks[:0]
	for left := len(nodes); left > 0 && len(s.candidates) < sample; left-- {
		a.sampleCursor = (a.sampleCursor + 1) % len(nodes)
		node := &nodes[a.sampleCursor]
		if passes(a.nodeFilters, node) && passes(a.crossNodeFilters, node) && (len(a.nominations.nodes) == 0 || a.fits(node)) {
			s.addCandidate(node, 1, a.nodeRank(a.nodes, node))
		}
	}
	return s.best(a.relativeScorers)
}

func (a attempt) nodeIfFits(name string) *scheduler.Node {
	if node := a.nodes.get(name); node != nil && a.fits(node) {
		return node
	}
	return nil
}

func (a attempt) fits(node *scheduler.Node) bool {
	_, rejection := a.filterNode(node)
	return rejection == nil
}

// filterNode returns the first filter plugin that rejects a node, and why. The pod must fit
// both with and without the pods that were promised the node and are no less important,
// since they may never come.
func (a attempt) filterNode(node *scheduler.Node) (plugin int, rejection *scheduler.Rejection) {
	if rivals := a.nominations.competitors(a.pod, node); len(rivals) > 0 {
		crowded := node.Clone()
		for _, rival := range rivals {
			crowded.Add(residentOf(rival))
		}
		a.track(crowded)
		plugin, rejection = a.firstRejection(crowded)
		if a.track(node); rejection != nil {
			return plugin, rejection
		}
	}
	return a.firstRejection(node)
}

// Preview is what the scheduler would do with a pod.
type Preview struct {
	// Node is where it would go: at once, or after the Victims have been preempted.
	Node    string
	Victims []*cluster.Pod
	// Message says why it cannot go anywhere at once.
	Message string
}

// Preview tries a pending pod of one of the scheduler's profiles, and does nothing about it.
func (s *Scheduler) Preview(pod *cluster.Pod, now time.Time) Preview {
	a := s.placer.beginAttempt(pod)
	var preview Preview
	if node := a.findNode(); node != nil {
		preview.Node = node.Object.Name
	} else {
		d := a.diagnose(now)
		preview = Preview{Node: d.preemption.node, Victims: d.preemption.victims, Message: d.message}
	}
	a.end()
	return preview
}
