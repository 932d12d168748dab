package rollout

import (
	"cmp"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Phase is the state of a rollout's steps.
type Phase uint8

// The phases.
const (
	// Untracked means that no progress is recorded, so the workload rolls out as it would under stock.
	// Progress.Phase never returns it.
	Untracked Phase = iota
	// Stepping means that pods are being moved to reach the current step.
	Stepping
	// AwaitingPromote means that the rollout has reached a manual pause.
	AwaitingPromote
	// AwaitingTime means that the rollout has reached a timed pause.
	AwaitingTime
	// Resting means that the rollout is frozen, or has gone as far as a partition allows.
	Resting
	// Misconfigured means that an error in the annotations holds the rollout.
	Misconfigured
	// Failing means that a Failure holds the rollout.
	Failing
	// Aborted means that every pod is to run the stable revision, until a retry or a new template.
	Aborted
	// Complete means that the revision has become the stable one.
	Complete
)

// Phase sums up the progress. Outside this package, only analysis/status calls it; others read Status.Phase.
func (p *Progress) Phase() Phase {
	step, paused := p.currentPause()
	switch {
	case p.Done:
		return Complete
	case p.Aborted:
		return Aborted
	case p.ConfigError != "" && !p.SkipSteps:
		return Misconfigured
	case p.Failure != nil:
		return Failing
	case p.Frozen != "", p.Reached && p.pastSteps():
		return Resting
	case !paused || !p.Reached:
		return Stepping
	case step.Kind == TimedPause:
		return AwaitingTime
	}
	return AwaitingPromote
}

// ConditionType is the condition in which a workload shows its rollout.
const ConditionType = "MusterRollout"

// Reason returns the reason of the MusterRollout condition.
func (s Phase) Reason() Reason {
	switch s {
	case AwaitingPromote, AwaitingTime, Resting:
		return ReasonPaused
	case Misconfigured, Failing:
		return ReasonHeld
	case Aborted:
		return ReasonAborted
	case Complete:
		return ReasonComplete
	default:
		return ReasonStepping
	}
}

func (p *Progress) describeStep() string {
	course := p.Course()
	if p.pastSteps() {
		return Everything.String()
	}
	return fmt.Sprintf("step %d of %d (%s)", p.Step+1, len(course), course[p.Step])
}

func (p *Progress) describeCount(total int) string {
	return fmt.Sprintf("%d of %d pods", p.Count, max(total, p.Count))
}

// Summary is a sentence about the rollout, which changes only when the progress does.
func (p *Progress) Summary() string {
	phase := p.Phase()
	text := fmt.Sprintf("revision %d %s", p.Revision, p.describePhase(phase))
	if p.ConfigError != "" && phase != Misconfigured {
		text += "; the next release will be held: " + p.ConfigError
	}
	return text
}

func (p *Progress) describePhase(phase Phase) string {
	switch phase {
	case Complete:
		return "is stable"
	case Aborted:
		return "is aborted: " + cmp.Or(p.Failure, &Failure{}).Detail + "; its template is still in the spec, so revert it at its source"
	case Misconfigured:
		return "is held: " + p.ConfigError
	case Failing:
		return "is held: " + p.Failure.Detail
	case AwaitingPromote:
		return "is paused at " + p.describeStep() + " until it is promoted"
	case AwaitingTime:
		return "is paused at " + p.describeStep() + " until " + p.PauseEnd().Format(time.RFC3339)
	case Resting:
		return "rests at " + p.describeStep() + ", since " + cmp.Or(map[FreezeReason]string{
			FrozenSpecPaused: "spec.paused is set", NoPods: "no pods are wanted", FrozenSingleReplica: "its one pod stays stable",
		}[p.Frozen], "its partition keeps the other pods as they are")
	default:
		if p.pastSteps() {
			return "is on its way to " + p.describeStep()
		}
		return "is at " + p.describeStep()
	}
}

// Condition has the fields of a StatefulSet's or a DaemonSet's condition.
type Condition[Type ~string] struct {
	Type               Type
	Status             corev1.ConditionStatus
	LastTransitionTime metav1.Time
	Reason, Message    string
}

// conditionStatus is true once the rollout is complete, and false if it needs attention.
func (s Phase) conditionStatus() corev1.ConditionStatus {
	switch s {
	case Complete:
		return corev1.ConditionTrue
	case Misconfigured, Failing, Aborted:
		return corev1.ConditionFalse
	default:
		return corev1.ConditionUnknown
	}
}

// Condition returns the fields of the workload's MusterRollout condition.
func (r *Rollout) Condition() (status corev1.ConditionStatus, reason, message string) {
	phase := r.Phase()
	return phase.conditionStatus(), string(phase.Reason()), r.Summary()
}

// Show returns the conditions with that of the rollout brought up to date or, for a nil one, removed.
func Show[Own any, Type ~string](r *Rollout, conditions []Own, read func(Own) Condition[Type], write func(Condition[Type]) Own) []Own {
	var old Condition[Type]
	var shown []Own
	for _, own := range conditions {
		if c := read(own); c.Type == ConditionType {
			old = c
		} else {
			shown = append(shown, own)
		}
	}
	if r == nil {
		return shown
	}
	c := Condition[Type]{Type: ConditionType, LastTransitionTime: old.LastTransitionTime}
	c.Status, c.Reason, c.Message = r.Condition()
	if c.Status != old.Status {
		c.LastTransitionTime = metav1.NewTime(r.now.Truncate(time.Second))
	}
	return append(shown, write(c))
}
