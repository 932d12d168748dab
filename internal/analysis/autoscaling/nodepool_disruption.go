package autoscaling

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/robfig/cron/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// This file has Karpenter's rules for when it may replace a node that has drifted.

// DoNotDisruptAnnotation keeps Karpenter from replacing a node that has it, or that has a pod with it.
const DoNotDisruptAnnotation = "karpenter.sh/do-not-disrupt"

var disruptedTaint = corev1.Taint{Key: "karpenter.sh/disrupted", Effect: corev1.TaintEffectNoSchedule}

// defaultBudget is the number of nodes in a budget that has none, and in a NodePool that has no budgets.
const defaultBudget = "10%"

// budgetObject is an element of spec.disruption.budgets.
type budgetObject struct {
	Reasons  []string            `json:"reasons"`
	Nodes    *intstr.IntOrString `json:"nodes"`
	Schedule string              `json:"schedule"`
	Duration metav1.Duration     `json:"duration"`
}

// budget limits how many of a NodePool's nodes may be disrupted at once.
type budget struct {
	nodes intstr.IntOrString
	// schedule is nil if the budget always applies. Otherwise it applies for duration after each time in the schedule.
	schedule cron.Schedule
	duration time.Duration
}

// parseBudgets returns the budgets that apply to drift.
func parseBudgets(objects []budgetObject) (budgets []budget, err error) {
	if objects == nil {
		objects = []budgetObject{{}}
	}
	for i, object := range objects {
		parsed, err := object.parse()
		if err != nil {
			return nil, fmt.Errorf("spec.disruption.budgets[%d]: %w", i, err)
		}
		if object.Reasons == nil || slices.Contains(object.Reasons, "Drifted") {
			budgets = append(budgets, parsed)
		}
	}
	return budgets, nil
}

func (o budgetObject) parse() (b budget, err error) {
	// The field is text, even if it holds a number.
	b.nodes = intstr.Parse(intstr.ValueOrDefault(o.Nodes, intstr.FromString(defaultBudget)).String())
	b.duration = o.Duration.Duration
	if nodes, err := intstr.GetScaledValueFromIntOrPercent(&b.nodes, 100, true); err != nil || nodes < 0 {
		return b, fmt.Errorf("nodes is %q, which is neither a number nor a percentage", b.nodes.String())
	}
	if (o.Schedule == "") != (b.duration <= 0) {
		return b, errors.New("schedule and duration go together")
	}
	if o.Schedule != "" {
		b.schedule, err = cron.ParseStandard("TZ=UTC " + o.Schedule)
	}
	if err != nil {
		return b, fmt.Errorf("schedule: %w", err)
	}
	return b, nil
}

// endOfWindow returns when the earliest of a scheduled budget's present windows ends, or zero if it is in none.
func (b budget) endOfWindow(now time.Time) time.Time {
	start := b.schedule.Next(now.Add(-b.duration))
	if start.IsZero() || start.After(now) {
		return time.Time{}
	}
	return start.Add(b.duration)
}

// AllowedDisruptions returns how many of the NodePool's nodes may be draining or not ready at once.
func (p *NodePool) AllowedDisruptions(nodes int, now time.Time) int {
	allowed := math.MaxInt
	for _, b := range p.budgets {
		if b.schedule == nil || !b.endOfWindow(now).IsZero() {
			limit, _ := intstr.GetScaledValueFromIntOrPercent(&b.nodes, nodes, true) // The value has been checked.
			allowed = min(allowed, limit)
		}
	}
	return allowed
}

// NextAllowsMore returns the first time after now at which the budgets allow more than some number of disruptions. It
// returns zero if they do not before the end.
func (p *NodePool) NextAllowsMore(than, nodes int, now, end time.Time) time.Time {
	for {
		var next time.Time
		for _, b := range p.budgets {
			if b.schedule != nil {
				next = effect.Earliest(next, b.endOfWindow(now))
			}
		}
		if next.IsZero() || next.After(end) {
			return time.Time{}
		}
		if p.AllowedDisruptions(nodes, next) > than {
			return next
		}
		now = next
	}
}

// IsNodeProtected reports whether a node's own annotation keeps Karpenter from replacing it.
func IsNodeProtected(node *corev1.Node) bool {
	return node.Annotations[DoNotDisruptAnnotation] == "true"
}

// IsPodProtected reports whether a pod's annotation keeps Karpenter from evicting it. If the annotation is a duration,
// the protection ends that long after the pod's start. Otherwise until is zero.
func IsPodProtected(pod *corev1.Pod, now time.Time) (isProtected bool, until time.Time) {
	value := pod.Annotations[DoNotDisruptAnnotation]
	duration, err := time.ParseDuration(value)
	switch {
	case err != nil || duration <= 0:
		return value == "true", time.Time{}
	case pod.Status.StartTime == nil:
		return true, time.Time{}
	}
	until = pod.Status.StartTime.Add(duration)
	return until.After(now), until
}

// StaysUntilNodeGoes reports whether Karpenter leaves a pod alone in a drain, because it would only come back.
func StaysUntilNodeGoes(pod *cluster.Pod) bool {
	return cluster.TolerationFor(pod.Spec().Tolerations, &disruptedTaint) != nil
}
