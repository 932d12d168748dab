package resilience

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/analysis/plan"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// listScenarios returns the scenarios of some kinds, or of all if none is given. The result is never nil.
func listScenarios(baseline *plan.Baseline, kinds []Kind) []*Scenario {
	start := baseline.Start()
	scenarios := []*Scenario{}
	add := func(event Event, losesEveryNode bool) {
		if len(kinds) == 0 || slices.Contains(kinds, event.Kind) {
			scenarios = append(scenarios, &Scenario{Event: event, losesEveryNode: losesEveryNode})
		}
	}
	nodes := slices.SortedFunc(slices.Values(start.Of(cluster.KindNode)), cluster.ByName)
	nodesInZone := map[string]int{}
	for _, node := range nodes {
		add(Event{Kind: LoseNode, Target: node.GetName()}, len(nodes) == 1)
		if zone := node.GetLabels()[corev1.LabelTopologyZone]; zone != "" {
			nodesInZone[zone]++
		}
	}
	for _, zone := range slices.Sorted(maps.Keys(nodesInZone)) {
		add(Event{Kind: LoseZone, Target: zone}, nodesInZone[zone] == len(nodes))
	}
	for _, node := range nodes {
		add(Event{Kind: Drain, Target: node.GetName()}, false)
	}
	for _, kind := range plan.RestartableKinds() {
		for _, object := range slices.SortedFunc(slices.Values(start.Of(kind)), cluster.ByName) {
			replicas := cluster.Replicas(object)
			if ref := cluster.RefOf(object); plan.CheckRestartable(object) == nil && (replicas == nil || *replicas > 0) {
				add(Event{Kind: Restart, Target: ref.String(), Namespace: ref.Namespace, restarted: ref}, false)
			}
		}
	}
	if len(start.Of(cluster.KindHPA)) > 0 {
		add(Event{Kind: HPAMax, Target: "all"}, false)
	}
	return scenarios
}

func (e Event) forPlan() plan.Scenario {
	switch e.Kind {
	case LoseNode:
		return plan.Scenario{LoseNodes: []string{e.Target}}
	case LoseZone:
		return plan.Scenario{LoseZones: []string{e.Target}}
	case Drain:
		return plan.Scenario{Drain: []string{e.Target}}
	case Restart:
		return plan.Scenario{Restart: []string{plan.FlagValue(e.restarted)}}
	default:
		return plan.Scenario{HPAMax: true}
	}
}

// flags returns the flags with which "muster plan" plans the event.
func (e Event) flags() string {
	switch e.Kind {
	case HPAMax:
		return "--" + string(e.Kind)
	case Restart:
		return "--" + string(e.Kind) + " " + plan.FlagValue(e.restarted)
	default:
		return "--" + string(e.Kind) + " " + e.Target
	}
}

func (e Event) isLoss() bool { return e.Kind == LoseNode || e.Kind == LoseZone }
