package plugins

import (
	"math"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/controller/scheduling"
	"github.com/muster-k8s/muster/scheduler"
)

var (
	tooSkewed     = preemptible("node(s) didn't match pod topology spread constraints")
	outsideSpread = final("node(s) didn't match pod topology spread constraints (missing required label)")
)

// PreFilter implements scheduler.FilterPlugin.
func (p *Spread) PreFilter(pod *scheduler.Shape, nodes scheduler.Cluster) (scheduler.Filter, *scheduler.Rejection) {
	f := &spreadFilter{spreadCounter: p.counter(pod.Pod, nodes, corev1.DoNotSchedule)}
	if len(f.constraints) == 0 {
		return nil, nil
	}
	for i := range f.constraints {
		c := &f.constraints[i]
		level := spreadLevel{included: make([]bool, len(c.Domain)), includedIn: make([]int32, len(c.Size))}
		if c.selector.Matches(pod) {
			level.self = 1
		}
		f.levels = append(f.levels, level)
	}
	return f, nil
}

type spreadFilter struct {
	spreadCounter
	levels []spreadLevel
}

// spreadLevel follows the lowest count among the domains that take part in a constraint.
type spreadLevel struct {
	self       int32
	included   []bool  // by node
	includedIn []int32 // nodes, by domain
	domains    int
	// atLowest is how many domains have the lowest count. When it falls to zero,
	// lowest is out of date, and is looked for again when next needed.
	lowest, atLowest int32
}

// PinSensitive implements placement.PinSensitive.
func (*spreadFilter) PinSensitive() {}

func (f *spreadFilter) Track(node *scheduler.Node) {
	if !f.hasEveryLabel(node) {
		return
	}
	var count int32
	for i := range f.constraints {
		c, level := &f.constraints[i], &f.levels[i]
		count = f.count(c, node, count)
		domain := c.Domain[node.Index]
		level.withdraw(c, domain)
		if level.included[node.Index] {
			level.includedIn[domain]--
		}
		if level.included[node.Index] = f.includes(c, node); level.included[node.Index] {
			level.includedIn[domain]++
			c.set(node, count)
		} else {
			c.set(node, 0)
		}
		level.enter(c, domain)
	}
}

func (l *spreadLevel) withdraw(c *spreadConstraint, domain int32) {
	if l.includedIn[domain] == 0 {
		return
	}
	l.domains--
	if l.atLowest > 0 && c.byDomain[domain] == l.lowest {
		l.atLowest--
	}
}

func (l *spreadLevel) enter(c *spreadConstraint, domain int32) {
	if l.includedIn[domain] == 0 {
		return
	}
	l.domains++
	if l.atLowest > 0 {
		l.consider(c.byDomain[domain])
	}
}

func (l *spreadLevel) consider(count int32) {
	if count < l.lowest {
		l.lowest, l.atLowest = count, 0
	}
	if count == l.lowest {
		l.atLowest++
	}
}

// floor is the count from which skew is measured.
func (l *spreadLevel) floor(c *spreadConstraint) int32 {
	if l.domains < c.minDomains {
		return 0
	}
	if l.atLowest == 0 {
		l.lowest = math.MaxInt32
		for domain, nodes := range l.includedIn {
			if nodes > 0 {
				l.consider(c.byDomain[domain])
			}
		}
	}
	return l.lowest
}

// skew returns what the skew of the node's domain would be with the pod on the node.
func (l *spreadLevel) skew(c *spreadConstraint, node *scheduler.Node) int32 {
	return c.around(node) + l.self - l.floor(c)
}

func (f *spreadFilter) Filter(node *scheduler.Node) *scheduler.Rejection {
	for i := range f.constraints {
		c, level := &f.constraints[i], &f.levels[i]
		if !c.has(node) {
			return outsideSpread
		}
		if level.skew(c, node) > c.maxSkew {
			return tooSkewed
		}
	}
	return nil
}

// Cause implements scheduling.CauseReporter.
func (f *spreadFilter) Cause(node *scheduler.Node) scheduling.Cause {
	var cause scheduling.TopologySpreadViolation
	for i := range f.constraints {
		c := &f.constraints[i]
		if !c.has(node) {
			return scheduling.TopologySpreadViolation{MissingLabel: c.spec.TopologyKey}
		}
		if f.levels[i].skew(c, node) > c.maxSkew {
			cause.Exceeded = append(cause.Exceeded, *c.spec)
		}
	}
	return cause
}
