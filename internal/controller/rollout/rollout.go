package rollout

import (
	"fmt"
	"slices"
	"time"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// Revision is a ReplicaSet or a ControllerRevision.
type Revision struct {
	cluster.APIObject
	Number int64
}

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
	if policy.Given {
		return true
	}
	if latest.APIObject == nil {
		return false
	}
	progress, err := ProgressOf(latest)
	return err != nil || progress != nil && !progress.Done
}

// Open returns the rollout of a subject that it Concerns.
func Open(input Subject) *Rollout {
	r := &Rollout{input: input}
	stored, err := ProgressOf(input.Latest)
	if err != nil {
		// Treating the newer format as a configuration error holds the rollout.
		r.newerFormat = true
		r.input.Policy.ConfigError = err.Error()
	}
	if stored == nil {
		r.initProgress()
		return r
	}
	r.Progress = *stored
	if r.Stable != "" && !r.revisionExists(r.Stable) {
		r.replaceDeletedStable()
	}
	return r
}

func (r *Rollout) initProgress() {
	latest := r.input.Latest
	r.Progress = Progress{Version: formatVersion, UID: latest.GetUID(), Revision: latest.Number}
	r.Most, _ = r.input.Census(r.latestName())
	if previous := r.previousProgress(); previous != nil {
		r.Stable = r.nameIfExists(previous.Stable)
		r.Previous = previous.Previous
	}
	if r.Stable == "" {
		r.Stable = r.inferStable()
	}
	// Canaries are pointless if there is nothing to return to, or if this revision has been stable before.
	r.SkipSteps = r.Stable == "" || r.Stable == r.latestName() || r.Previous == r.latestName()
}

func (r *Rollout) latestName() string { return r.input.Latest.GetName() }

func (r *Rollout) revisionExists(name string) bool {
	hasName := func(revision Revision) bool { return revision.GetName() == name }
	return name == r.latestName() || slices.ContainsFunc(r.input.Others, hasName)
}

func (r *Rollout) nameIfExists(name string) string {
	if !r.revisionExists(name) {
		return ""
	}
	return name
}

func (r *Rollout) normalEvent(reason, format string, args ...any) {
	r.events = append(r.events, effect.Normal(r.input.Workload, reason, fmt.Sprintf(format, args...)))
}

func (r *Rollout) warningEvent(reason, format string, args ...any) {
	r.events = append(r.events, effect.Warning(r.input.Workload, reason, fmt.Sprintf(format, args...)))
}

// waitUntil reports whether a time has come, and otherwise asks to be woken then.
func (r *Rollout) waitUntil(at time.Time) (elapsed bool) {
	if r.now.Before(at) {
		r.requeueAt = effect.Earliest(r.requeueAt, at)
		return false
	}
	return true
}
