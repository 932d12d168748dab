package nodelifecycle

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// taintRule says whether a node should have one of the taints that are this controller's.
type taintRule struct {
	key    string
	effect corev1.TaintEffect
	wanted bool
}

func (r taintRule) matches(taint corev1.Taint) bool {
	return taint.Key == r.key && taint.Effect == r.effect
}

// conditionTaints are the NoSchedule taints, which follow the conditions and the cordon.
func conditionTaints(node *corev1.Node) []taintRule {
	rule := func(key string, kind corev1.NodeConditionType, status corev1.ConditionStatus) taintRule {
		condition := cluster.NodeCondition(node, kind)
		return taintRule{key, corev1.TaintEffectNoSchedule, condition != nil && condition.Status == status}
	}
	rules := []taintRule{
		rule(corev1.TaintNodeMemoryPressure, corev1.NodeMemoryPressure, corev1.ConditionTrue),
		rule(corev1.TaintNodeDiskPressure, corev1.NodeDiskPressure, corev1.ConditionTrue),
		rule(corev1.TaintNodePIDPressure, corev1.NodePIDPressure, corev1.ConditionTrue),
		rule(corev1.TaintNodeNetworkUnavailable, corev1.NodeNetworkUnavailable, corev1.ConditionTrue),
		rule(corev1.TaintNodeUnreachable, corev1.NodeReady, corev1.ConditionUnknown),
		{corev1.TaintNodeUnschedulable, corev1.TaintEffectNoSchedule, node.Spec.Unschedulable},
	}
	// A node keeps the taint that it was admitted with until its kubelet has reported.
	if cluster.NodeReadiness(node) != "" {
		rules = append(rules, rule(corev1.TaintNodeNotReady, corev1.NodeReady, corev1.ConditionFalse))
	}
	return rules
}

// deprecatedLabels are still selected by old manifests, and follow the labels that replaced them.
var deprecatedLabels = [...][2]string{
	{"beta.kubernetes.io/os", corev1.LabelOSStable},
	{"beta.kubernetes.io/arch", corev1.LabelArchStable},
}

// patchTaintsAndLabels returns the write, if one is needed, that makes the node's taints obey
// the rules and its older labels follow the newer. Other taints stay as they are.
func patchTaintsAndLabels(node *corev1.Node, rules []taintRule, now time.Time) []effect.Write {
	taints, changed := slices.Clone(node.Spec.Taints), false
	for _, rule := range rules {
		switch has := slices.ContainsFunc(taints, rule.matches); {
		case rule.wanted && !has:
			taints, changed = append(taints, corev1.Taint{Key: rule.key, Effect: rule.effect, TimeAdded: new(metav1.NewTime(now))}), true
		case !rule.wanted && has:
			taints, changed = slices.DeleteFunc(taints, rule.matches), true
		}
	}
	labels := map[string]string{}
	for _, pair := range deprecatedLabels {
		if value, found := node.Labels[pair[1]]; found && node.Labels[pair[0]] != value {
			labels[pair[0]] = value
		}
	}
	if !changed && len(labels) == 0 {
		return nil
	}
	changes := effect.Changes{Labels: effect.SetAll(labels)}
	if !changed {
		return []effect.Write{effect.Patch(node, changes)}
	}
	changes.Fields = []effect.Assignment{effect.NodeTaints.To(taints)}
	return []effect.Write{effect.Patch(node, changes).IfUnchanged()}
}
