package autoscaling

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"sigs.k8s.io/yaml"
)

func parse(spec string) (*NodePool, error) {
	object := &unstructured.Unstructured{}
	manifest := "{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: a}, spec: " + spec + "}"
	if err := yaml.Unmarshal([]byte(manifest), object); err != nil {
		return nil, err
	}
	return ParseNodePool(object)
}

func TestRequirementsMatchAsNodeAffinityDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	keys := []string{"a", "b"}
	number := func() string { return fmt.Sprint(random.IntN(4)) }
	matches := 0
	for range 2000 {
		labels := map[string]string{}
		for range random.IntN(3) {
			labels[keys[random.IntN(2)]] = []string{number(), number(), "text"}[random.IntN(3)]
		}
		var all requirements
		for range 1 + random.IntN(2) {
			r := []corev1.NodeSelectorRequirement{
				{Operator: corev1.NodeSelectorOpIn, Values: []string{number(), number()}},
				{Operator: corev1.NodeSelectorOpNotIn, Values: []string{number(), "text"}},
				{Operator: corev1.NodeSelectorOpExists},
				{Operator: corev1.NodeSelectorOpDoesNotExist},
				{Operator: corev1.NodeSelectorOpGt, Values: []string{number()}},
				{Operator: corev1.NodeSelectorOpLt, Values: []string{number()}},
			}[random.IntN(6)]
			r.Key = keys[random.IntN(2)]
			all = append(all, r)
		}
		terms := []corev1.NodeSelectorTerm{{MatchExpressions: all}}
		selector := nodeaffinity.NewLazyErrorNodeSelector(&corev1.NodeSelector{NodeSelectorTerms: terms})
		want, err := selector.Match(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: labels}})
		if err != nil || all.match(labels) != want {
			t.Fatalf("%v on %v: want %t (%v)", all, labels, want, err)
		}
		if want {
			matches++
		}
	}
	if matches < 200 {
		t.Errorf("only %d of the cases match", matches)
	}
}

func TestGteAndLteIncludeTheirBound(t *testing.T) {
	between := requirements{
		{Key: "cpu", Operator: operatorGte, Values: []string{"4"}}, {Key: "cpu", Operator: operatorLte, Values: []string{"8"}},
	}
	for value, want := range map[string]bool{"3": false, "4": true, "8": true, "9": false} {
		if between.allow("cpu", value) != want {
			t.Errorf("%s: want %t", value, want)
		}
	}
}

// The oracle is a table of the hours in which each budget applies.
func TestScheduledBudgetsApplyForTheirDuration(t *testing.T) {
	const hours, nodes = 72, 25
	random := rand.New(rand.NewPCG(1, 2))
	at := func(hour int) time.Time { return time.Date(2030, time.January, 1, hour, 0, 0, 0, time.UTC) }
	for range 200 {
		budgets := []string{"{nodes: 10%}"}
		var allowed [hours + 1]int
		for hour := range allowed {
			allowed[hour] = 3
		}
		for range random.IntN(4) {
			limit, start, duration := random.IntN(3), random.IntN(24), 1+random.IntN(24)
			budgets = append(budgets, fmt.Sprintf(`{nodes: "%d", schedule: "0 %d * * *", duration: %dh}`, limit, start, duration))
			for hour := range allowed {
				if (hour+24-start)%24 < duration {
					allowed[hour] = min(allowed[hour], limit)
				}
			}
		}
		pool, err := parse("{disruption: {budgets: [" + strings.Join(budgets, ", ") + "]}}")
		if err != nil {
			t.Fatal(err)
		}
		now := random.IntN(24)
		var opening time.Time
		for hour := hours; hour > now; hour-- {
			if allowed[hour] > allowed[now] {
				opening = at(hour)
			}
		}
		got, gotOpening := pool.AllowedDisruptions(nodes, at(now)), pool.NextAllowsMore(allowed[now], nodes, at(now), at(hours))
		if got != allowed[now] || !gotOpening.Equal(opening) {
			t.Fatalf("%v at hour %d: got %d until %v, want %d until %v", budgets, now, got, gotOpening, allowed[now], opening)
		}
	}
}

func TestAMalformedNodePoolGetsAnErrorThatNamesTheField(t *testing.T) {
	for spec, want := range map[string]string{
		`{weight: heavy}`:       "spec.weight",
		`{limits: {cpu: lots}}`: "spec.limits",
		`{template: {spec: {terminationGracePeriod: soon}}}`:               "terminationGracePeriod",
		`{template: {spec: {requirements: [{key: a, operator: Like}]}}}`:   "requirements[0]",
		`{template: {spec: {requirements: [{key: a, operator: In}]}}}`:     "requirements[0]",
		`{disruption: {budgets: [{nodes: "-1"}]}}`:                         "budgets[0]: nodes",
		`{disruption: {budgets: [{}, {schedule: "@daily"}]}}`:              "budgets[1]: schedule and duration",
		`{disruption: {budgets: [{schedule: "every day", duration: 1h}]}}`: "budgets[0]: schedule:",
	} {
		if _, err := parse(spec); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", spec, err, want)
		}
	}
}
