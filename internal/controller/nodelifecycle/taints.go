package nodelifecycle

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// taintRule says whether a node should have one of the taints that this controller manages.
type taintRule struct {
	key    string
	effect corev1.TaintEffect
	wanted bool
	// since is the timeAdded that the taint gets if it is added. Nil means the current time.
	since *metav1.Time
}

func noScheduleRule(key string, wanted bool) taintRule {
	return taintRule{key: key, effect: corev1.TaintEffectNoSchedule, wanted: wanted}
}

func noExecuteRule(key string, wanted bool, since *metav1.Time) taintRule {
	return taintRule{key: key, effect: corev1.TaintEffectNoExecute, wanted: wanted, since: since}
}

func (r taintRule) matches(taint corev1.Taint) bool {
	return taint.Key == r.key && taint.Effect == r.effect
}

// conditionTaints returns the rules for the NoSchedule taints, which mirror the node's conditions and
// spec.unschedulable. Kubernetes calls this "taint nodes by condition".
func conditionTaints(node *corev1.Node) []taintRule {
	isTrue := func(conditionType corev1.NodeConditionType) bool {
		condition := cluster.NodeCondition(node, conditionType)
		return condition != nil && condition.Status == corev1.ConditionTrue
	}
	readiness := cluster.NodeReadiness(node)
	rules := []taintRule{
		noScheduleRule(corev1.TaintNodeMemoryPressure, isTrue(corev1.NodeMemoryPressure)),
		noScheduleRule(corev1.TaintNodeDiskPressure, isTrue(corev1.NodeDiskPressure)),
		noScheduleRule(corev1.TaintNodePIDPressure, isTrue(corev1.NodePIDPressure)),
		noScheduleRule(corev1.TaintNodeNetworkUnavailable, isTrue(corev1.NodeNetworkUnavailable)),
		noScheduleRule(corev1.TaintNodeUnreachable, readiness == corev1.ConditionUnknown),
		noScheduleRule(corev1.TaintNodeUnschedulable, node.Spec.Unschedulable),
	}
	// The API server gives each new node the not-ready taint. Removing it before the kubelet has posted a Ready
	// condition would let the scheduler bind pods to a node that cannot run them yet.
	if readiness != "" {
		rules = append(rules, noScheduleRule(corev1.TaintNodeNotReady, readiness == corev1.ConditionFalse))
	}
	return rules
}

// evictionTaints returns the rules for the not-ready and unreachable NoExecute taints. Adding one is limited by the
// zone's eviction rate, but swapping one for the other is not. Both are removed while every zone is down.
//
// With EvictFromTaintTime, a swap keeps timeAdded. Otherwise a node that swings between NotReady and Unknown would
// restart the count of every toleration at each swing, and never be emptied.
func (c *Controller) evictionTaints(node *corev1.Node, state *nodeState) []taintRule {
	allowed := !c.zones.allDown && (state.mayTaint || hasEvictionTaint(node))
	var since *metav1.Time
	if i := slices.IndexFunc(node.Spec.Taints, isEvictionTaint); i >= 0 && c.gates.EvictFromTaintTime {
		since = node.Spec.Taints[i].TimeAdded
	}
	return []taintRule{
		noExecuteRule(corev1.TaintNodeNotReady, allowed && cluster.NodeReadiness(node) == corev1.ConditionFalse, since),
		noExecuteRule(corev1.TaintNodeUnreachable, allowed && isUnreachable(node), since),
	}
}

// isEvictionTaint reports whether a taint is the not-ready or the unreachable NoExecute taint.
func isEvictionTaint(taint corev1.Taint) bool {
	return taint.Effect == corev1.TaintEffectNoExecute &&
		(taint.Key == corev1.TaintNodeNotReady || taint.Key == corev1.TaintNodeUnreachable)
}

// hasEvictionTaint reports whether the node has such a taint. The node may be nil.
func hasEvictionTaint(node *corev1.Node) bool {
	return node != nil && slices.ContainsFunc(node.Spec.Taints, isEvictionTaint)
}

// otherEvictionTaint returns the eviction taint for which this one is swapped.
func otherEvictionTaint(taint corev1.Taint) *corev1.Taint {
	other := &corev1.Taint{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoExecute}
	if taint.Key == corev1.TaintNodeNotReady {
		other.Key = corev1.TaintNodeUnreachable
	}
	return other
}

// lastSwing returns when the node entered the state that an eviction taint stands for, or the zero time if that is not
// known. The NoSchedule taint with the same key records it. The Ready condition's own time is by the node's clock.
func lastSwing(node *corev1.Node, taint corev1.Taint) time.Time {
	i := slices.IndexFunc(node.Spec.Taints, noScheduleRule(taint.Key, true).matches)
	if i < 0 || node.Spec.Taints[i].TimeAdded == nil {
		return time.Time{}
	}
	return node.Spec.Taints[i].TimeAdded.Time
}

// noExecuteTaints returns all of the node's NoExecute taints, whoever added them. The node may be nil.
func noExecuteTaints(node *corev1.Node) []corev1.Taint {
	if node == nil || len(node.Spec.Taints) == 0 {
		return nil
	}
	all := node.Spec.Taints
	isOther := func(taint corev1.Taint) bool { return taint.Effect != corev1.TaintEffectNoExecute }
	// This is called for every pod of a node that is down. Its NoExecute taint usually comes last, and then needs no copy.
	for len(all) > 0 && isOther(all[0]) {
		all = all[1:]
	}
	if !slices.ContainsFunc(all, isOther) {
		return all
	}
	return slices.DeleteFunc(slices.Clone(all), isOther)
}

// sameNoExecuteTaints includes timeAdded in its comparison, because tolerationSeconds can count from that time.
func sameNoExecuteTaints(old, node *corev1.Node) bool {
	return slices.EqualFunc(noExecuteTaints(old), noExecuteTaints(node), func(a, b corev1.Taint) bool {
		return a.Key == b.Key && a.Value == b.Value && a.TimeAdded.Equal(b.TimeAdded)
	})
}

// patchTaintsAndLabels returns the write, if one is needed, that applies the rules to the node's taints and brings
// its deprecatedLabels up to date. Taints that no rule matches are kept.
func patchTaintsAndLabels(node *corev1.Node, rules []taintRule, now time.Time) []effect.Write {
	taints, taintsChanged := applyTaintRules(node.Spec.Taints, rules, now)
	labels := map[string]string{}
	for _, label := range deprecatedLabels {
		value, found := node.Labels[label.replacement]
		if found && node.Labels[label.deprecated] != value {
			labels[label.deprecated] = value
		}
	}
	if !taintsChanged && len(labels) == 0 {
		return nil
	}
	changes := effect.Changes{Labels: effect.SetAll(labels)}
	if !taintsChanged {
		return []effect.Write{effect.Patch(node, changes)}
	}
	// The patch replaces the whole list of taints. Without IfUnchanged, it would drop a taint that another client
	// has added since the view's version of the node.
	changes.Fields = []effect.Assignment{effect.NodeTaints.To(taints)}
	return []effect.Write{effect.Patch(node, changes).IfUnchanged()}
}

// applyTaintRules returns a copy of the taints that satisfies the rules, and whether it differs from the original.
func applyTaintRules(original []corev1.Taint, rules []taintRule, now time.Time) (taints []corev1.Taint, changed bool) {
	taints = slices.Clone(original)
	for _, rule := range rules {
		present := slices.ContainsFunc(taints, rule.matches)
		if present == rule.wanted {
			continue
		}
		changed = true
		if rule.wanted {
			timeAdded := cmp.Or(rule.since, new(metav1.NewTime(now)))
			taints = append(taints, corev1.Taint{Key: rule.key, Effect: rule.effect, TimeAdded: timeAdded})
		} else {
			taints = slices.DeleteFunc(taints, rule.matches)
		}
	}
	return taints, changed
}

// deprecatedLabels are kept equal to their replacements, because old manifests still select nodes by them.
var deprecatedLabels = [...]struct{ deprecated, replacement string }{
	{"beta.kubernetes.io/os", corev1.LabelOSStable},
	{"beta.kubernetes.io/arch", corev1.LabelArchStable},
}
