package plans

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
)

type changeKind string

const (
	rollout  changeKind = "rollout"
	scale    changeKind = "scale"
	deletion changeKind = "deletion"
	drain    changeKind = "drain"
	loss     changeKind = "loss"
	upgrade  changeKind = "upgrade"
	// headroom scales a workload to the figure that "muster headroom" gives, and then by one more.
	headroom changeKind = "headroom"
)

// change is what is planned and then done. The zero value changes nothing.
type change struct {
	kind  changeKind
	title string
	// apply has the manifests, and edited the workload that they create or change, as it will be.
	apply  []runtime.Object
	edited *workload
	// deleted is the workload to delete, if any.
	deleted *workload
	// drained and lost name nodes.
	drained, lost []string
	// upgrade is nil for any other kind of change.
	upgrade *poolUpgrade
}

func (c change) planFlags() (flags []string) {
	if c.deleted != nil {
		flags = append(flags, "--delete", c.deleted.ref(), "-n", c.deleted.namespace.name)
	}
	for _, name := range c.drained {
		flags = append(flags, "--drain", name)
	}
	for _, name := range c.lost {
		flags = append(flags, "--lose-node", name)
	}
	if c.upgrade != nil {
		flags = append(flags, c.upgrade.planFlags()...)
	}
	return flags
}

func (g generator) newChange(kind changeKind) (c change) {
	switch kind {
	case rollout:
		c = g.newRollout()
	case scale:
		c = g.newScale()
	case deletion:
		w := g.pickWorkload(deployment, statefulSet, daemonSet)
		c = change{title: "delete " + w.name, deleted: &w}
	case drain:
		names := g.pickNodes(pick(g, 1, 1, 2))
		c = change{title: fmt.Sprint("drain ", names), drained: names}
	case loss:
		names := g.pickLostNodes()
		c = change{title: fmt.Sprint("lose ", names), lost: names}
	case upgrade:
		c = g.newUpgrade()
	case headroom:
		w := g.pickWorkload(deployment, statefulSet)
		c = change{title: "fill the headroom of " + w.name, edited: &w}
	}
	c.kind = kind
	return c
}

func (g generator) newRollout() change {
	w := g.pickWorkload(deployment, statefulSet, daemonSet)
	w.image = "v2"
	pick(g,
		func() {},
		func() {},
		func() {},
		func() { w.milliCPU = 2*w.milliCPU + pick(g, 100, 500, 1000) },
		func() { w.memoryMi *= 4 },
		func() { w.sandboxed = !w.sandboxed },
		func() { w.priorityClass = "urgent" },
		func() { g.breakPods(&w) },
		func() {
			w.failure = ""
			w.serviceAccount = ""
			w.privileged = false
		},
		func() { w = g.newDeployment() },
	)()
	return change{title: "roll out " + w.name, apply: w.objects(), edited: &w}
}

// newDeployment returns a Deployment that the cluster does not have yet.
func (g generator) newDeployment() workload {
	for {
		if w := g.newWorkload(len(g.workloads)); w.kind == deployment {
			return w
		}
	}
}

func (g generator) newScale() change {
	w := g.pickWorkload(deployment, statefulSet)
	if g.chance(25) {
		w.replicas = g.IntN(w.replicas)
		return change{title: "scale down " + w.name, apply: w.objects(), edited: &w}
	}
	w.replicas += pick(g, 1, 2, 4, 8)
	if g.chance(25) {
		return change{title: "raise the HPA's minimum of " + w.name, apply: []runtime.Object{w.autoscaler()}, edited: &w}
	}
	return change{title: "scale up " + w.name, apply: w.objects(), edited: &w}
}

func (g generator) pickWorkload(kinds ...workloadKind) workload {
	isOther := func(w workload) bool { return !slices.Contains(kinds, w.kind) }
	return pick(g, slices.DeleteFunc(slices.Clone(g.workloads), isOther)...)
}

// pickNodes returns the names of some nodes that have not failed.
func (g generator) pickNodes(count int) (names []string) {
	for _, i := range g.Perm(len(g.nodes)) {
		if !g.nodes[i].failed && len(names) < count {
			names = append(names, g.nodes[i].name)
		}
	}
	return names
}

// pickLostNodes returns one node, or all the nodes of a zone.
func (g generator) pickLostNodes() (names []string) {
	if g.chance(70) {
		return g.pickNodes(1)
	}
	zone := pick(g, g.nodes...).zone
	for _, n := range g.nodes {
		if n.zone == zone {
			names = append(names, n.name)
		}
	}
	return names
}
