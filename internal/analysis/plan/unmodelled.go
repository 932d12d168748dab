package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/text"
)

// unmodelled lists what would have a say in this change on the real cluster, and has none here.
func (t *simulation) unmodelled(r *Report) []Remark {
	remarks := slices.AppendSeq(r.Unmodelled, maps.Keys(t.admission.unmodelled))
	for _, other := range t.change.otherKinds {
		remarks = append(remarks, Remark{OtherKind, fmt.Sprintf("%s %s: any pods that come of it are left out", other.kind, text.List(other.names))})
	}
	if len(t.change.ignored) > 0 {
		remarks = append(remarks, Remark{OtherKind, "any change to " + text.List(t.change.ignored) + ": pods and nodes that exist stay as they are"})
	}

	moved, written := map[cluster.Ref]bool{}, map[string]bool{}
	for _, w := range r.Workloads {
		moved[w.ref] = w.Outcome != Unchanged
		if a := t.workloads.stats[w.ref]; a.edited && !a.dryRunPassed {
			written[w.ref.Kind.Resource()] = true
		}
	}
	written[cluster.KindPod.Resource()] = t.admission.created > 0
	var autoscaled []string
	for _, object := range t.sim.API.List(cluster.KindHPA) {
		target := object.(*autoscalingv2.HorizontalPodAutoscaler).Spec.ScaleTargetRef
		kind, _ := cluster.ParseKind(target.Kind)
		if ref := (cluster.Ref{Kind: kind, Namespace: object.GetNamespace(), Name: target.Name}); moved[ref] {
			autoscaled = append(autoscaled, r.nameOf(ref))
		}
	}
	if len(autoscaled) > 0 {
		remarks = append(remarks, Remark{Autoscaler, "the autoscaling of " + text.List(autoscaled) + ": replicas stay as they are"})
	}
	if webhooks := t.matchingWebhooks(written); len(webhooks) > 0 {
		remarks = append(remarks, Remark{Webhook, "the webhooks of " + text.List(webhooks) + ": they may change or refuse pods and workloads"})
	}
	slices.SortFunc(remarks, func(a, b Remark) int { return cmp.Or(cmp.Compare(a.Code, b.Code), cmp.Compare(a.Message, b.Message)) })
	return remarks
}

// matchingWebhooks names the configurations that have a rule on one of the resources.
func (t *simulation) matchingWebhooks(resources map[string]bool) (names []string) {
	for _, object := range slices.Concat(t.sim.API.List(cluster.KindMutatingWebhooks), t.sim.API.List(cluster.KindValidatingWebhooks)) {
		var rules []admissionv1.RuleWithOperations
		switch o := object.(type) {
		case *admissionv1.MutatingWebhookConfiguration:
			for _, webhook := range o.Webhooks {
				rules = append(rules, webhook.Rules...)
			}
		case *admissionv1.ValidatingWebhookConfiguration:
			for _, webhook := range o.Webhooks {
				rules = append(rules, webhook.Rules...)
			}
		}
		for _, rule := range rules {
			ours := slices.ContainsFunc(rule.APIGroups, func(group string) bool { return group == "" || group == "apps" || group == "*" })
			if ours && slices.ContainsFunc(rule.Resources, func(name string) bool {
				return resources[name] || name != "" && name[0] == '*' && slices.Contains(slices.Collect(maps.Values(resources)), true)
			}) {
				names = append(names, object.GetName())
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
