package plan

import (
	"slices"
	"time"

	"github.com/muster-k8s/muster/internal/analysis/autoscaling"
	"github.com/muster-k8s/muster/internal/analysis/layout"
	"github.com/muster-k8s/muster/internal/analysis/why"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/core/text"
	"github.com/muster-k8s/muster/internal/driver/sim/apiserver"
)

// daemonHeadStart is how long a new node stays cordoned. Only the pods of DaemonSets tolerate that, so they get their
// room first.
const daemonHeadStart = time.Second

// nodeLauncher models a cloud, which turns an order for a node into a ready node some time later.
type nodeLauncher struct {
	simulation *simulation
	// all has every launch in order, and pending those that are not ready yet.
	all, pending []*launch
}

// launch is one node on its way.
type launch struct {
	template autoscaling.Template
	name     string
	by       NodeSource
	// group names the NodePool or the node group, if an autoscaler has ordered the node.
	group string
	// orderedAt is in seconds since the change.
	orderedAt float64
	// joinsAt is when the Node is created, and readyAt is when it takes any pod.
	joinsAt, readyAt   time.Time
	hasJoined, isReady bool
}

// order starts the launch of a node.
func (l *nodeLauncher) order(template autoscaling.Template, by NodeSource, group string) *launch {
	s := l.simulation
	readyAt := s.sim.Now().Add(max(s.baseline.cloud.NodeReadyAfter, 2*daemonHeadStart))
	ordered := &launch{
		template: template, name: s.nextNodeName(s.change.manifestNodes()), by: by, group: group,
		orderedAt: seconds(s.elapsed()), joinsAt: readyAt.Add(-daemonHeadStart), readyAt: readyAt,
	}
	l.all = append(l.all, ordered)
	l.pending = append(l.pending, ordered)
	return ordered
}

// observe does nothing, because only time moves a launch on.
func (*nodeLauncher) observe(apiserver.Event) {}

func (l *nodeLauncher) act() {
	s := l.simulation
	var ready []string
	for _, pending := range l.pending {
		switch {
		case !pending.hasJoined && s.isDue(pending.joinsAt):
			pending.hasJoined = true
			node := pending.template.Node(pending.name)
			node.Spec.Unschedulable = true
			s.fail(s.createNode(node, pending.template))
		case pending.hasJoined && s.isDue(pending.readyAt):
			pending.isReady = true
			s.setCordon(pending.name, false)
			ready = append(ready, pending.name)
		}
	}
	if len(ready) > 0 {
		l.pending = slices.DeleteFunc(l.pending, func(pending *launch) bool { return pending.isReady })
		s.addToTimeline("%s %s ready", text.List(ready), text.Plural(len(ready), "is", "are"))
	}
}

func (l *nodeLauncher) nextWake() (wake time.Time) {
	for _, pending := range l.pending {
		wake = effect.Earliest(wake, pending.readyAt)
		if !pending.hasJoined {
			wake = effect.Earliest(wake, pending.joinsAt)
		}
	}
	return wake
}

// hasAddedNodes reports whether any node has joined. They do so in the order of their orders.
func (l *nodeLauncher) hasAddedNodes() bool { return len(l.all) > 0 && l.all[0].hasJoined }

// isJoining reports whether a node exists that takes only the pods of DaemonSets so far.
func (l *nodeLauncher) isJoining() bool {
	return slices.ContainsFunc(l.pending, func(pending *launch) bool { return pending.hasJoined })
}

// orderMoments returns one entry of the timeline for all that an autoscaler orders at one time.
func (l *nodeLauncher) orderMoments() (moments []Moment) {
	type batch struct {
		at float64
		by NodeSource
	}
	for _, together := range layout.GroupBy(l.all, func(ordered *launch) batch { return batch{ordered.orderedAt, ordered.by} }) {
		if first := together[0]; first.by != ByUpgrade {
			moments = append(moments, Moment{first.orderedAt, first.by.name() + " orders " + text.Count(len(together), "node")})
		}
	}
	return moments
}

func (l *nodeLauncher) addToReport(report *Report, _ *why.Explainer) {
	for _, added := range l.simulation.change.additions {
		entry := AddedNodes{Count: added.count, Like: added.like.Name, Zone: zoneOf(added.like), By: ByFlag}
		report.AddedNodes = append(report.AddedNodes, entry)
	}
	entryFor := func(ordered *launch) AddedNodes {
		return AddedNodes{Like: ordered.template.Like, Zone: ordered.template.Zone(), By: ordered.by, Group: ordered.group}
	}
	for _, alike := range layout.GroupBy(l.all, entryFor) {
		entry := entryFor(alike[0])
		entry.Count = len(alike)
		report.AddedNodes = append(report.AddedNodes, entry)
	}
}
