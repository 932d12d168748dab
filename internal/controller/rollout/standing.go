package rollout

import (
	"cmp"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Phase is where a rollout stands.
type Phase uint8

// The standings.
const (
	Stepping Phase = iota
	AwaitingPromote
	AwaitingTime
	// Resting is frozen, or as far as a partition lets it go.
	Resting
	Misconfigured
	Failing
	Aborted
	Complete
)

// Phase sums up the progress.
func (p *Progress) Phase() Phase {
	step, paused := p.pause()
	switch {
	case p.Done:
		return Complete
	case p.Aborted:
		return Aborted
	case p.ConfigError != "" && !p.Skip:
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

// Reason is that of the condition.
func (s Phase) Reason() string {
	return [...]string{
		Stepping: "Stepping", AwaitingPromote: "Paused", AwaitingTime: "Paused", Resting: "Paused",
		Misconfigured: "Held", Failing: "Held", Aborted: "Aborted", Complete: "Complete",
	}[s]
}

func (p *Progress) position() string {
	course := p.Course()
	if p.pastSteps() {
		return Everything.String()
	}
	return fmt.Sprintf("step %d of %d (%s)", p.Step+1, len(course), course[p.Step])
}

func (p *Progress) share(total int) string {
	return fmt.Sprintf("%d of %d pods", p.Count, max(total, p.Count))
}

// Summary is a sentence about the rollout, which changes only when the progress does.
func (p *Progress) Summary() string {
	standing := p.Phase()
	text := fmt.Sprintf("revision %d %s", p.Revision, p.predicate(standing))
	if p.ConfigError != "" && standing != Misconfigured {
		text += "; the next release will be held: " + p.ConfigError
	}
	return text
}

func (p *Progress) predicate(standing Phase) string {
	switch standing {
	case Complete:
		return "is stable"
	case Aborted:
		return "is aborted: " + cmp.Or(p.Failure, &Failure{}).Detail + "; its template is still in the spec, so revert it at its source"
	case Misconfigured:
		return "is held: " + p.ConfigError
	case Failing:
		return "is held: " + p.Failure.Detail
	case AwaitingPromote:
		return "is paused at " + p.position() + " until it is promoted"
	case AwaitingTime:
		return "is paused at " + p.position() + " until " + p.PauseEnd().Format(time.RFC3339)
	case Resting:
		return "rests at " + p.position() + ", since " + cmp.Or(map[Freeze]string{
			Suspended: "spec.paused is set", NoPods: "no pods are wanted", OnePod: "its one pod stays stable",
		}[p.Frozen], "its partition keeps the other pods as they are")
	default:
		if p.pastSteps() {
			return "is on its way to " + p.position()
		}
		return "is at " + p.position()
	}
}

// Condition has the fields of a StatefulSet's or a DaemonSet's condition.
type Condition[Type ~string] struct {
	Type               Type
	Status             corev1.ConditionStatus
	LastTransitionTime metav1.Time
	Reason, Message    string
}

// ConditionStatus is true once the rollout is complete, and false if it needs attention.
func (s Phase) ConditionStatus() corev1.ConditionStatus {
	switch s {
	case Complete:
		return corev1.ConditionTrue
	case Misconfigured, Failing, Aborted:
		return corev1.ConditionFalse
	default:
		return corev1.ConditionUnknown
	}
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
	standing := r.Phase()
	c := Condition[Type]{ConditionType, standing.ConditionStatus(), old.LastTransitionTime, standing.Reason(), r.Summary()}
	if c.Status != old.Status {
		c.LastTransitionTime = metav1.NewTime(r.now.Truncate(time.Second))
	}
	return append(shown, write(c))
}
