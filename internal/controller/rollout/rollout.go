// Package rollout takes a release through its steps, the same for Deployments,
// StatefulSets and DaemonSets. A controller opens the rollout, tells it the Facts, and
// moves pods towards its Goal. A goal is always recorded before it is acted on.
package rollout

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// Subject is a workload and its revisions.
type Subject struct {
	Workload cluster.APIObject
	Policy   Policy
	// Latest is the revision that is being rolled out. Others are those that could be returned to.
	Latest Revision
	Others []Revision
	// Current is a StatefulSet's currentRevision.
	Current string
	// Census counts the pods of a revision. It is seldom called.
	Census func(name string) (pods, available int)
}

// Rollout is a subject and its progress during one decision.
type Rollout struct {
	Progress
	input Subject
	// newerFormat is set if a newer release wrote the progress, which must then be left as it is.
	newerFormat bool

	observed  Facts
	now       time.Time
	requeueAt time.Time
	events    []*effect.Event
	// deadlineExceeded is set if the deadline has passed.
	deadlineExceeded bool
}

// Concerns reports whether a workload needs a Rollout. One that has begun is seen to its
// end even if the annotations go, or an abort could be undone by accident.
func Concerns(policy Policy, latest Revision) bool {
	if policy.Given || latest.APIObject == nil {
		return policy.Given
	}
	p, err := ProgressOf(latest)
	return err != nil || p != nil && !p.Done
}

// Open returns the rollout of a subject that it Concerns.
func Open(subject Subject) *Rollout {
	r := &Rollout{input: subject}
	recorded, err := ProgressOf(subject.Latest)
	if err != nil {
		r.newerFormat, r.input.Policy.ConfigError = true, err.Error()
	}
	if recorded == nil {
		r.initProgress()
		return r
	}
	r.Progress = *recorded
	if r.Stable != "" && !r.revisionExists(r.Stable) {
		r.Stable = cmp.Or(r.inferStable(), r.nameIfExists(r.Previous))
		r.SkipSteps, r.Aborted = r.SkipSteps || r.Stable == "", r.Aborted && r.Stable != ""
	}
	return r
}

func (r *Rollout) latestName() string { return r.input.Latest.GetName() }

func (r *Rollout) revisionExists(name string) bool {
	return name == r.latestName() || slices.ContainsFunc(r.input.Others, func(other Revision) bool { return other.GetName() == name })
}

func (r *Rollout) nameIfExists(name string) string {
	if !r.revisionExists(name) {
		return ""
	}
	return name
}

func (r *Rollout) initProgress() {
	latest := r.input.Latest
	r.Progress = Progress{Version: formatVersion, UID: latest.GetUID(), Revision: latest.Number}
	r.Most, _ = r.input.Census(r.latestName())
	if last := r.previousProgress(); last != nil {
		r.Stable, r.Previous = r.nameIfExists(last.Stable), last.Previous
	}
	if r.Stable == "" {
		r.Stable = r.inferStable()
	}
	r.SkipSteps = r.Stable == "" || r.Stable == r.latestName() || r.Previous == r.latestName()
}

// previousProgress returns the progress of the rollout before this one. It returns nil if
// releases have gone by unrecorded since: under stock, or without the annotations.
func (r *Rollout) previousProgress() *Progress {
	hasPods := func(name string) bool { pods, _ := r.input.Census(name); return pods > 0 }
	newestFirst := func(a, b Revision) int { return cmp.Compare(b.Number, a.Number) }
	unrecordedPods := r.Most > 0
	for _, other := range slices.SortedStableFunc(slices.Values(r.input.Others), newestFirst) {
		p, _ := ProgressOf(other)
		switch {
		case p == nil:
			unrecordedPods = unrecordedPods || hasPods(other.GetName())
		case unrecordedPods && !hasPods(p.Stable):
			return nil
		default:
			return p
		}
	}
	return nil
}

// inferStable guesses at the stable revision. It returns "" if none has an available pod.
func (r *Rollout) inferStable() string {
	var best Revision
	most := 0
	for _, other := range r.input.Others {
		if _, available := r.input.Census(other.GetName()); available > most || available > 0 && available == most && other.Number < best.Number {
			best, most = other, available
		}
	}
	_, current := r.input.Census(r.input.Current)
	_, own := r.input.Census(r.latestName())
	switch {
	case current > 0 && r.revisionExists(r.input.Current):
		return r.input.Current
	case most == 0:
		return ""
	case own >= most && r.input.Latest.GetCreationTimestamp().Time.Before(best.GetCreationTimestamp().Time):
		return r.latestName() // the template has been reverted
	}
	return best.GetName()
}

// Goal is how a workload's pods are to be shared between two revisions. No other keeps any.
type Goal struct {
	// Stable has the pods that are not Count. It is "" if there is nothing to return to.
	Stable string
	// Count pods run the latest revision, and Canaries says which.
	Count    int
	Canaries string
	// All is set if every pod is to run it, and Plain if no step has had a say in that,
	// so that it can be done in stock's way.
	All, Plain bool
	Aborted    bool
}

// Goal returns the goal as last recorded. That of a nil Rollout is stock's.
func (r *Rollout) Goal() Goal {
	if r == nil || !r.canAbort() {
		return Goal{All: true, Plain: true}
	}
	all := r.pastSteps() && r.HeldTarget == nil && !r.Aborted
	return Goal{Stable: r.Stable, Count: r.Count, Canaries: r.Canaries, All: all, Plain: all && len(r.Course()) == 0, Aborted: r.Aborted}
}

func (r *Rollout) canAbort() bool { return r.Stable != "" && r.Stable != r.latestName() }

// writeProgress adds the write of whatever has changed, and reports whether there is one.
func (r *Rollout) writeProgress(d *effect.Decision) bool {
	have, changes := r.input.Latest.GetAnnotations(), effect.MapChanges{}
	for key, value := range r.annotations() {
		if value != have[key] && value != "" {
			changes[key] = &value
		} else if value != have[key] {
			changes[key] = nil
		}
	}
	for _, verb := range verbOrder {
		if _, found := have[verb.Annotation()]; found {
			changes[verb.Annotation()] = nil
		}
	}
	if len(changes) == 0 {
		return false
	}
	write := effect.Annotate(r.input.Latest.APIObject, changes).IfUnchanged()
	d.Then(write.WithEvents(effect.Chain(r.events), effect.Warning(r.input.Workload, "RolloutNotRecorded", "Error recording the rollout's progress: ")))
	return true
}

// Forget returns the write, if any, that takes the progress off a revision once a later one has gone
// by without any. What it says is stable would otherwise be believed if the annotations came back.
func Forget(revision cluster.APIObject) []effect.Write {
	stale := effect.MapChanges{}
	for key := range revision.GetAnnotations() {
		if IsStatusKey(key) {
			stale[key] = nil
		}
	}
	if len(stale) == 0 {
		return nil
	}
	return []effect.Write{effect.Annotate(revision, stale)}
}
