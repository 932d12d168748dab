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
		tracker := skewTracker{eligible: make([]bool, len(c.Domain)), eligibleNodes: make([]int32, len(c.Size))}
		if c.selector.Matches(pod) {
			tracker.selfMatch = 1
		}
		f.skews = append(f.skews, tracker)
	}
	if f.IsSelective() {
		// Track is then called only for the nodes that have matching pods, and the others make up eligible domains too.
		all := nodes.Nodes()
		for i := range all {
			f.record(&all[i], false)
		}
	}
	return f, nil
}

// spreadFilter applies the constraints whose whenUnsatisfiable is DoNotSchedule.
type spreadFilter struct {
	spreadCounter
	// skews has an entry for each constraint, in the same order.
	skews []skewTracker
}

// skewTracker keeps the global minimum of one constraint: the lowest count of matching pods in any eligible domain.
// A domain is eligible if it has an eligible node.
type skewTracker struct {
	// selfMatch is one if the pod being scheduled matches the constraint's selector, and else zero.
	selfMatch int32
	// eligible is indexed by node.
	eligible []bool
	// eligibleNodes is the number of eligible nodes in each domain.
	eligibleNodes []int32
	// domains is the number of eligible domains.
	domains int
	// atLowest is how many domains have the count lowest. If it is zero, lowest is out of date, and globalMinimum
	// searches for it again.
	lowest, atLowest int32
}

// PinSensitive implements scheduling.PinSensitive. The pod's node affinity decides which domains are eligible.
func (*spreadFilter) PinSensitive() {}

func (f *spreadFilter) Track(node *scheduler.Node) { f.record(node, true) }

// record ignores a node that lacks any of the topology keys, since such a node counts for none of the constraints.
func (f *spreadFilter) record(node *scheduler.Node, withPods bool) {
	if !f.hasEveryLabel(node) {
		return
	}
	var count int32
	for i := range f.constraints {
		c, tracker := &f.constraints[i], &f.skews[i]
		if withPods {
			count = f.count(c, node, count)
		}
		domain := c.Domain[node.Index]
		tracker.removeDomain(c, domain)
		if tracker.eligible[node.Index] {
			tracker.eligibleNodes[domain]--
		}
		eligible := f.isEligible(c, node)
		tracker.eligible[node.Index] = eligible
		if eligible {
			tracker.eligibleNodes[domain]++
			c.set(node, count)
		} else {
			c.set(node, 0)
		}
		tracker.addDomain(c, domain)
	}
}

// removeDomain takes a domain out of the minimum before its count or eligibility changes.
func (t *skewTracker) removeDomain(c *spreadConstraint, domain int32) {
	if t.eligibleNodes[domain] == 0 {
		return
	}
	t.domains--
	if t.atLowest > 0 && c.byDomain.at(domain) == t.lowest {
		t.atLowest--
	}
}

// addDomain puts a domain back after the change, if it is eligible.
func (t *skewTracker) addDomain(c *spreadConstraint, domain int32) {
	if t.eligibleNodes[domain] == 0 {
		return
	}
	t.domains++
	if t.atLowest > 0 {
		t.updateLowest(c.byDomain.at(domain))
	}
}

func (t *skewTracker) updateLowest(count int32) {
	if count < t.lowest {
		t.lowest = count
		t.atLowest = 0
	}
	if count == t.lowest {
		t.atLowest++
	}
}

// globalMinimum returns the count from which skew is measured. It is zero while there are fewer eligible domains
// than minDomains.
func (t *skewTracker) globalMinimum(c *spreadConstraint) int32 {
	if t.domains < c.minDomains {
		return 0
	}
	if t.atLowest == 0 {
		t.lowest = math.MaxInt32
		for domain, nodes := range t.eligibleNodes {
			if nodes > 0 {
				t.updateLowest(c.byDomain.at(int32(domain)))
			}
		}
	}
	return t.lowest
}

// skew returns what the skew of the node's domain would be with the pod on the node.
func (t *skewTracker) skew(c *spreadConstraint, node *scheduler.Node) int32 {
	return c.inDomainOf(node) + t.selfMatch - t.globalMinimum(c)
}

func (f *spreadFilter) Filter(node *scheduler.Node) *scheduler.Rejection {
	for i := range f.constraints {
		c := &f.constraints[i]
		if !c.hasLabel(node) {
			return missingTopologyLabel
		}
		if f.skews[i].skew(c, node) > c.maxSkew {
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
