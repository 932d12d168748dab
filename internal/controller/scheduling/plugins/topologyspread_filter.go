package plugins

import (
	"math"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/controller/scheduling"
	"github.com/muster-k8s/muster/scheduler"
)

var (
	maxSkewExceeded      = preemptible("node(s) didn't match pod topology spread constraints")
	missingTopologyLabel = unresolvable("node(s) didn't match pod topology spread constraints (missing required label)")
)

// PreFilter implements scheduler.FilterPlugin.
func (p *PodTopologySpread) PreFilter(pod *scheduler.Shape, nodes scheduler.Cluster) (scheduler.Filter, *scheduler.Rejection) {
	f := &spreadFilter{spreadCounter: p.newCounter(pod.Pod, nodes, corev1.DoNotSchedule)}
	if len(f.constraints) == 0 {
		return nil, nil
	}
	for i := range f.constraints {
		c := &f.constraints[i]
		level := skewTracker{eligible: make([]bool, len(c.Domain)), eligibleNodes: make([]int32, len(c.Size))}
		if c.selector.Matches(pod) {
			level.selfMatch = 1
		}
		f.skews = append(f.skews, level)
	}
	return f, nil
}

type spreadFilter struct {
	spreadCounter
	skews []skewTracker
}

// skewTracker follows the lowest count among the domains that take part in a constraint.
type skewTracker struct {
	selfMatch     int32
	eligible      []bool  // by node
	eligibleNodes []int32 // nodes, by domain
	domains       int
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
		c, level := &f.constraints[i], &f.skews[i]
		count = f.count(c, node, count)
		domain := c.Domain[node.Index]
		level.removeDomain(c, domain)
		if level.eligible[node.Index] {
			level.eligibleNodes[domain]--
		}
		if level.eligible[node.Index] = f.isEligible(c, node); level.eligible[node.Index] {
			level.eligibleNodes[domain]++
			c.set(node, count)
		} else {
			c.set(node, 0)
		}
		level.addDomain(c, domain)
	}
}

func (l *skewTracker) removeDomain(c *spreadConstraint, domain int32) {
	if l.eligibleNodes[domain] == 0 {
		return
	}
	l.domains--
	if l.atLowest > 0 && c.byDomain[domain] == l.lowest {
		l.atLowest--
	}
}

func (l *skewTracker) addDomain(c *spreadConstraint, domain int32) {
	if l.eligibleNodes[domain] == 0 {
		return
	}
	l.domains++
	if l.atLowest > 0 {
		l.consider(c.byDomain[domain])
	}
}

func (l *skewTracker) consider(count int32) {
	if count < l.lowest {
		l.lowest, l.atLowest = count, 0
	}
	if count == l.lowest {
		l.atLowest++
	}
}

// globalMinimum is the count from which skew is measured.
func (l *skewTracker) globalMinimum(c *spreadConstraint) int32 {
	if l.domains < c.minDomains {
		return 0
	}
	if l.atLowest == 0 {
		l.lowest = math.MaxInt32
		for domain, nodes := range l.eligibleNodes {
			if nodes > 0 {
				l.consider(c.byDomain[domain])
			}
		}
	}
	return l.lowest
}

// skew returns what the skew of the node's domain would be with the pod on the node.
func (l *skewTracker) skew(c *spreadConstraint, node *scheduler.Node) int32 {
	return c.inDomainOf(node) + l.selfMatch - l.globalMinimum(c)
}

func (f *spreadFilter) Filter(node *scheduler.Node) *scheduler.Rejection {
	for i := range f.constraints {
		c, level := &f.constraints[i], &f.skews[i]
		if !c.hasLabel(node) {
			return missingTopologyLabel
		}
		if level.skew(c, node) > c.maxSkew {
			return maxSkewExceeded
		}
	}
	return nil
}

// Cause implements scheduling.CauseReporter.
func (f *spreadFilter) Cause(node *scheduler.Node) scheduling.Cause {
	var cause scheduling.TopologySpreadViolation
	for i := range f.constraints {
		c := &f.constraints[i]
		if !c.hasLabel(node) {
			return scheduling.TopologySpreadViolation{MissingLabel: c.spec.TopologyKey}
		}
		if f.skews[i].skew(c, node) > c.maxSkew {
			cause.Exceeded = append(cause.Exceeded, *c.spec)
		}
	}
	return cause
}
