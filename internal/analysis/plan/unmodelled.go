package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/text"
)

// unmodelled lists, in no particular order, what could affect this change on the real cluster and is not simulated.
func (s *simulation) unmodelled(report *Report) []Remark {
	remarks := slices.Collect(maps.Keys(s.admission.unmodelled))
	add := func(code RemarkCode, format string, args ...any) {
		remarks = append(remarks, Remark{code, fmt.Sprintf(format, args...)})
	}
	remarks = append(remarks, s.change.unmodelled...)
	if names := s.matchingWebhooks(s.uncheckedResources(report)); len(names) > 0 {
		add(Webhook, "the webhooks of %s: they may change or refuse pods and workloads", text.List(names))
	}
	return remarks
}

// uncheckedResources returns the set of resources, such as "pods", to which the plan wrote an object that the
// cluster's admission webhooks have not seen. They have seen a workload that passed a dry run.
func (s *simulation) uncheckedResources(report *Report) map[string]bool {
	resources := map[string]bool{}
	for _, w := range report.Workloads {
		if stats := s.workloads.stats[w.ref]; stats.edited && !stats.dryRunPassed {
			resources[w.ref.Kind.Resource()] = true
		}
	}
	if s.admission.created > 0 {
		resources[cluster.KindPod.Resource()] = true
	}
	return resources
}

// matchingWebhooks names the webhook configurations that have a rule for any of the resources, in sorted order.
func (s *simulation) matchingWebhooks(resources map[string]bool) (names []string) {
	configurations := slices.Concat(s.sim.API.List(cluster.KindMutatingWebhooks), s.sim.API.List(cluster.KindValidatingWebhooks))
	for _, configuration := range configurations {
		for _, rule := range webhookRules(configuration) {
			if ruleMatches(rule, resources) {
				names = append(names, configuration.GetName())
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func webhookRules(configuration cluster.APIObject) (rules []admissionv1.RuleWithOperations) {
	switch configuration := configuration.(type) {
	case *admissionv1.MutatingWebhookConfiguration:
		for _, webhook := range configuration.Webhooks {
			rules = append(rules, webhook.Rules...)
		}
	case *admissionv1.ValidatingWebhookConfiguration:
		for _, webhook := range configuration.Webhooks {
			rules = append(rules, webhook.Rules...)
		}
	}
	return rules
}

// ruleMatches reports whether a rule covers any of the resources, all of which are in the core or the apps group.
func ruleMatches(rule admissionv1.RuleWithOperations, resources map[string]bool) bool {
	matchesGroup := func(group string) bool { return group == "" || group == "apps" || group == "*" }
	matchesResource := func(name string) bool { return resources[name] || strings.HasPrefix(name, "*") && len(resources) > 0 }
	return slices.ContainsFunc(rule.APIGroups, matchesGroup) && slices.ContainsFunc(rule.Resources, matchesResource)
}
