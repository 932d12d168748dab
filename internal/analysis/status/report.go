// Package status tells how far a workload's rollout has come, from what its controller has written.
package status

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/muster-k8s/muster/internal/controller/rollout"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// Outcome is where a rollout stands. Later values are worse.
type Outcome uint8

// The outcomes.
const (
	Complete Outcome = iota
	Paused
	Running
	Failed
)

func (o Outcome) String() string { return [...]string{"complete", "paused", "running", "failed"}[o] }

// Report is a workload's rollout at one moment.
type Report struct {
	Ref cluster.Ref
	// Object is nil if the workload could not be read.
	Object  cluster.APIObject
	Outcome Outcome
	// Text is a line for people, which changes only when the rollout does.
	Text string
	// Unobserved is set while the controller has yet to answer the last change.
	Unobserved bool
	// Suspended is a Deployment's spec.paused.
	Suspended bool
	Counts    Counts
	// Revisions are those with pods, and the newest and the stable one in any case. The newest is first.
	Revisions []Revision
	Policy    rollout.Policy
	// Steps is nil for a workload that goes in stock's way.
	Steps *rollout.Progress
}

// Of reports on a workload of a kind that has rollouts. The view has its revisions and,
// unless it is a Deployment, its pods.
func Of(view *cluster.View, object cluster.APIObject, now time.Time) Report {
	r := Report{
		Ref: cluster.RefOf(object), Object: object, Counts: countsOf(object), Policy: rollout.PolicyOf(object),
		Revisions: RevisionsOf(view, object, now), Unobserved: workload.SpecOf(object).ObservedGeneration < object.GetGeneration(),
	}
	err := r.readSteps()
	r.assignRoles()
	r.judgeAsStock(object)
	switch {
	case err != nil:
		r.Outcome, r.Text = Failed, err.Error()
	case r.Unobserved:
		r.Outcome, r.Text = Running, "waiting for its controller"
	case r.Steps != nil && !r.Steps.Done:
		r.judgeSteps()
	}
	return r
}

// Newest returns the revision that is being rolled out, or nil.
func (r *Report) Newest() *Revision {
	if len(r.Revisions) == 0 {
		return nil
	}
	return &r.Revisions[0]
}

func (r *Report) readSteps() error {
	newest := r.Newest()
	if newest == nil {
		return nil
	}
	p, err := rollout.ProgressOf(newest.Revision)
	// More new pods than Muster ever allowed are another controller's doing.
	if p == nil || !rollout.Concerns(r.Policy, newest.Revision) || !p.Done && newest.Pods > p.Most {
		return err
	}
	edited := p.ConfigError != r.Policy.ConfigError || !p.Done && p.ConfigError == "" && !slices.Equal(p.Steps, r.Policy.Steps)
	r.Steps, r.Unobserved = p, r.Unobserved || edited || rollout.Pending(newest.Revision)
	return nil
}

func (r *Report) judgeSteps() {
	p, c := r.Steps, r.Counts
	standing := p.Phase()
	switch standing {
	case rollout.Aborted, rollout.Misconfigured, rollout.Failing:
		r.Outcome, r.Text = Failed, p.Summary()
		return
	case rollout.AwaitingPromote:
		r.Outcome = Paused
	case rollout.Resting:
		if r.Suspended && p.Frozen != rollout.NoPods {
			r.Outcome = Paused
		} else if c.Total == c.Wanted && c.Available >= c.Wanted {
			r.Outcome = Complete
		}
	default:
		if len(p.Course()) == 0 {
			r.Outcome = min(r.Outcome, Running)
			return
		}
		r.Outcome = Running
	}
	r.Text = p.Summary() + ": " + c.String()
}

// Next is the command that would move the rollout on, or "". Flags go at the end of it.
func (r *Report) Next(flags string) string {
	command := func(verb string) string { return verb + " " + r.Ref.String() + flags }
	standing := rollout.Stepping
	if r.Steps != nil {
		standing = r.Steps.Phase()
	}
	switch {
	case r.Unobserved || r.Outcome == Complete:
		return ""
	case standing == rollout.Aborted:
		return command("muster rollout retry")
	case r.Outcome == Failed:
		return command("muster why")
	case r.Suspended:
		return command("kubectl rollout resume")
	case standing == rollout.AwaitingPromote, standing == rollout.AwaitingTime:
		return command("muster rollout promote") + fmt.Sprintf(" --revision %d --step %d", r.Steps.Revision, r.Steps.Step+1)
	}
	return ""
}

// Reason is one word for where the rollout stands: that of the MusterRollout condition, if there is one.
func (r *Report) Reason() string {
	if r.Steps != nil && !r.Steps.Done {
		return r.Steps.Phase().Reason()
	}
	return cmp.Or(map[Outcome]string{Complete: "Complete", Paused: "Paused", Failed: "Stuck"}[r.Outcome], "Progressing")
}

// Request returns the write that asks the rollout for something, or why it would be refused.
func (r *Report) Request(verb rollout.Verb) (effect.Write, error) {
	switch {
	case r.Steps == nil && r.Policy.Given:
		return effect.Write{}, errors.New("no progress is recorded on it; Muster may not be serving its kind")
	case r.Steps == nil:
		return effect.Write{}, fmt.Errorf("it has no %s annotation, and so rolls out as stock's do", rollout.PolicyPrefix)
	}
	return rollout.Request(verb, r.Newest().Revision, r.Steps)
}
