// Package status tells how far a workload's rollout has come, from what its controller has written.
// Start at Of, which makes a Report; status.go derives the report's rollout.Status from the stored progress.
package status

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/controller/rollout"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// Outcome grades a rollout for whoever waits on it, and decides the exit status. Later values are worse.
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
	Status  rollout.Status
	// Text is a line for people, which changes only when the rollout does.
	Text string
	// Unobserved is set while the controller has not answered the last change. Set it with MarkUnobserved.
	Unobserved bool
	// SpecPaused is a Deployment's spec.paused.
	SpecPaused bool
	Counts     workload.Counts
	// Revisions are those with pods, and the newest and the stable one in any case. The newest is first.
	Revisions []Revision
	Policy    rollout.Policy

	// progress is nil for an untracked rollout.
	progress *rollout.Progress
}

// Of reports on a workload of a kind that has rollouts. The view must have the objects of its
// adapter's RevisionKinds.
func Of(view *cluster.View, object cluster.APIObject, now time.Time) Report {
	ref := cluster.RefOf(object)
	adapter := registry.AdapterFor(ref.Kind)
	spec := adapter.Spec(object)
	counts := adapter.Counts(object)
	r := Report{
		Ref:        ref,
		Object:     object,
		Unobserved: counts.ObservedGeneration < object.GetGeneration(),
		SpecPaused: spec.Paused,
		Counts:     counts,
		Revisions:  newestFirst(adapter.Revisions(view, object, now)),
		Policy:     rollout.PolicyOf(object, spec),
	}
	err := r.readProgress()
	r.assignRoles()
	r.setOutcomeFromCounts(&spec, adapter.Problems(object))
	switch {
	case err != nil:
		r.Outcome, r.Text = Failed, err.Error()
	case r.Unobserved:
		r.Outcome, r.Text = Running, "waiting for its controller"
	case r.progress != nil && !r.progress.Done:
		r.setOutcomeFromProgress()
	}
	r.Status = r.buildStatus()
	return r
}

// Unread returns the report on a workload that has not been read, or could not be.
func Unread(ref cluster.Ref, outcome Outcome, text string) Report {
	r := Report{Ref: ref, Outcome: outcome, Text: text, Unobserved: true}
	r.Status = r.buildStatus()
	return r
}

// MarkUnobserved notes that the report may be out of date, and so withdraws its next action.
func (r *Report) MarkUnobserved() {
	r.Unobserved = true
	r.Status = r.buildStatus()
}

// Newest returns the revision that is being rolled out, or nil.
func (r *Report) Newest() *Revision {
	if len(r.Revisions) == 0 {
		return nil
	}
	return &r.Revisions[0]
}

func (r *Report) readProgress() error {
	newest := r.Newest()
	if newest == nil {
		return nil
	}
	p, err := rollout.ProgressOf(newest.forRollout())
	// More new pods than Muster ever allowed are another controller's doing.
	if p == nil || !rollout.Concerns(r.Policy, newest.forRollout()) || !p.Done && newest.Pods > p.Most {
		return err
	}
	edited := p.ConfigError != r.Policy.ConfigError || !p.Done && p.ConfigError == "" && !slices.Equal(p.Steps, r.Policy.Steps)
	r.progress = p
	r.Unobserved = r.Unobserved || edited || rollout.Pending(newest.forRollout())
	return nil
}

// Request returns the write that asks the rollout for something, or why it would be refused.
func (r *Report) Request(verb rollout.Verb) (effect.Write, error) {
	switch {
	case r.progress == nil && r.Policy.Given:
		return effect.Write{}, errors.New("no progress is recorded on it; Muster may not be serving its kind")
	case r.progress == nil:
		return effect.Write{}, fmt.Errorf("it has no %s annotation, and so rolls out as stock's do", rollout.PolicyPrefix)
	}
	return rollout.Request(verb, r.Newest().forRollout(), r.progress)
}

// Obeyed reports whether a request that was made from this report took effect. The later report must be
// one in which the controller has answered the request.
func (r *Report) Obeyed(verb rollout.Verb, later *Report) bool {
	return rollout.Obeyed(verb, r.progress, later.progress)
}
