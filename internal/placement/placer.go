package placement

import (
	"container/list"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/cluster"
	"github.com/muster-k8s/muster/scheduler"
)

// placer knows the nodes and what is on them, and finds the best one for a pod.
type placer struct {
	nodes    *nodeTable
	profiles map[string]*servedProfile
	cache    cache
	scratch  scratch

	nodeObservers     []NodeObserver
	residentObservers []ResidentObserver
}

type servedProfile struct {
	*Profile
	stamped   []scheduler.Stamped
	preparers []Preparer
}

func newPlacer(profiles []*Profile, seed uint64) *placer {
	p := &placer{nodes: newNodeTable(seed), profiles: map[string]*servedProfile{}, cache: cache{byKey: map[cacheKey]*list.Element{}}}
	for _, profile := range profiles {
		plugins := profile.plugins()
		p.profiles[profile.SchedulerName] = &servedProfile{profile, implementing[scheduler.Stamped](plugins), implementing[Preparer](plugins)}
		p.nodeObservers = append(p.nodeObservers, implementing[NodeObserver](plugins)...)
		p.residentObservers = append(p.residentObservers, implementing[ResidentObserver](plugins)...)
	}
	return p
}

// profileFor returns the profile that the pod asks for, or nil if it is another scheduler's.
func (p *placer) profileFor(pod *cluster.Pod) *servedProfile {
	if name := pod.Spec().SchedulerName; name != "" {
		return p.profiles[name]
	}
	return p.profiles[corev1.DefaultSchedulerName]
}

func (p *servedProfile) stamp(shape *scheduler.Shape) uint64 {
	var stamp uint64
	for _, plugin := range p.stamped {
		stamp = Mix(stamp, plugin.Stamp(shape))
	}
	return stamp
}

func (p *placer) occupy(nodeName string, pod *cluster.Pod) {
	if node := p.nodes.get(nodeName); node != nil {
		node.Add(residentOf(pod))
		p.nodes.touch(node)
		p.observeResident(pod.Shape, 1)
	}
}

func (p *placer) vacate(nodeName string, pod *cluster.Pod) {
	if node := p.nodes.get(nodeName); node != nil {
		node.Remove(pod.GetNamespace(), pod.Name)
		p.nodes.touch(node)
		p.observeResident(pod.Shape, -1)
	}
}

func residentOf(pod *cluster.Pod) scheduler.Resident {
	return scheduler.Resident{Shape: pod.Shape, Name: pod.Name, Terminating: pod.Deletion != nil}
}

func (p *placer) observeResident(shape *scheduler.Shape, change int) {
	for _, observer := range p.residentObservers {
		observer.ObserveResident(shape, change)
	}
}

func keyOf(pod *cluster.Pod) cacheKey { return cacheKey{shape: pod.Shape, ranked: pod.PinnedTo == ""} }

// isCheap reports whether trying the pod would reuse earlier work.
func (p *placer) isCheap(pod *cluster.Pod) bool {
	element := p.cache.byKey[keyOf(pod)]
	return element != nil && element.Value.(*entry).usable(p.nodes, p.profileFor(pod).stamp(pod.Shape))
}

// entryFor returns the pod's evaluation, up to date.
func (p *placer) entryFor(pod *cluster.Pod) *entry {
	profile := p.profileFor(pod)
	e := p.cache.get(keyOf(pod), profile.Profile, profile.stamp(pod.Shape), p.nodes)
	if pod.PinnedTo != "" && slices.ContainsFunc(e.filters, isPinSensitive) {
		return &entry{evaluation: evaluate(profile.Profile, wholeShape(pod), p.nodes, false)}
	}
	return e
}

func isPinSensitive(filter scheduler.Filter) bool {
	_, sensitive := filter.(PinSensitive)
	return sensitive
}

// wholeShape is the pod's shape with its pin, if it has one, put back.
func wholeShape(pod *cluster.Pod) *scheduler.Shape {
	if pod.PinnedTo == "" {
		return pod.Shape
	}
	whole := *pod.Shape.Pod
	whole.Spec.Affinity = cluster.Pin(whole.Spec.Affinity, pod.PinnedTo)
	return scheduler.NewShape(&whole)
}

// place returns the best node for the pod, or nil if none fits.
func (p *placer) place(pod *cluster.Pod, e *entry) *scheduler.Node {
	if e.refusal() >= 0 {
		return nil
	}
	if pod.PinnedTo != "" {
		if node := p.nodes.get(pod.PinnedTo); node != nil && e.admits(node) {
			return node
		}
		return nil
	}
	node := e.ranking.pick(e.evaluation, p.nodes, &p.scratch)
	if node != nil && !e.admits(node) {
		e.evaluation = nil
		panic("a filter plugin changed its answer about node " + node.Object.Name + " outside the scope that it declares")
	}
	return node
}
