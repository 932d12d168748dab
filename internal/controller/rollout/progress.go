package rollout

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// The annotations that Muster keeps on a revision.
const (
	StatusPrefix       = "status.muster.dev/"
	progressAnnotation = StatusPrefix + "progress"
	// canariesAnnotation stands apart since it can be long, and need not be decoded.
	canariesAnnotation = StatusPrefix + "canaries"
	// PauseAnnotation is there during a pause, and has the value that promotes past it.
	PauseAnnotation = StatusPrefix + "pause"
)

// formatVersion is that of Progress and of the canaries annotation.
const formatVersion = 1

// IsStatusKey reports whether an annotation belongs to one revision, and must not be copied to another.
func IsStatusKey(key string) bool { return strings.HasPrefix(key, StatusPrefix) }

// Revision is a ReplicaSet or a ControllerRevision.
type Revision struct {
	cluster.APIObject
	Number int64
}

// Progress is how far the rollout of one revision has come. It is stored as JSON, which
// every later release must be able to read.
type Progress struct {
	Version  int       `json:"version"`
	UID      types.UID `json:"uid"`
	Revision int64     `json:"revision"`
	// Stable and Previous name the last revision that finished, and the one before it.
	Stable   string `json:"stable,omitempty"`
	Previous string `json:"previous,omitempty"`
	Done     bool   `json:"done,omitempty"`

	// Steps are as last read, and Step is an index into Course.
	Steps Steps `json:"steps,omitempty"`
	Step  int   `json:"step,omitempty"`
	// ExtraPause stands in for the pauses that an edit took away.
	ExtraPause bool `json:"extraPause,omitempty"`
	// SkipSteps is set if the steps do not apply.
	SkipSteps bool `json:"skip,omitempty"`
	// Pauses counts those that have begun, and PausedAt is when the current one did.
	Pauses   int       `json:"pauses,omitempty"`
	PausedAt time.Time `json:"pausedAt,omitzero"`

	// Target is what the steps ask for. HeldAt takes its place while they may not move.
	Target     *Target `json:"aim,omitempty"`
	HeldTarget *Target `json:"heldAt,omitempty"`
	// Count is how many pods that comes to, and Most the highest that it has been.
	Count int `json:"count,omitempty"`
	Most  int `json:"most,omitempty"`
	// Reached is set once the pods have been as Count says.
	Reached bool `json:"reached,omitempty"`

	Frozen   FreezeReason `json:"frozen,omitempty"`
	FrozenAt time.Time    `json:"frozenAt,omitzero"`
	// WaitingSince starts the deadline, and is renewed when Leaving falls: the number of
	// pods that have to give way without a new one taking their place.
	WaitingSince    time.Time `json:"waitingSince,omitzero"`
	PodsToRemove    int       `json:"leaving,omitempty"`
	PullErrorsSince time.Time `json:"pullErrorsSince,omitzero"`

	ConfigError string   `json:"mistake,omitempty"`
	Failure     *Failure `json:"failure,omitempty"`
	Aborted     bool     `json:"aborted,omitempty"`

	// Canaries says which pods are the Count, in the words of the kind's Picker.
	Canaries string `json:"-"`
}

// Target is an amount of pods.
type Target struct {
	Step Step `json:"amount"`
	// CoversAll is set if that was every pod when it was first asked for.
	CoversAll bool `json:"covers,omitempty"`
}

// FreezeReason is why a rollout's position and clocks stand still.
type FreezeReason string

// The reasons for a freeze.
const (
	FrozenSpecPaused FreezeReason = "Suspended"
	NoPods           FreezeReason = "NoPods"
	// FrozenSingleReplica has to be stable, which leaves none to be a canary.
	FrozenSingleReplica FreezeReason = "OnePod"
	FrozenByPartition   FreezeReason = "Partitioned"
)

// ProgressOf returns the progress that is recorded on a revision. It is nil if there is
// none, or if that is of another object or of an earlier turn of this one.
func ProgressOf(revision Revision) (*Progress, error) {
	annotations := revision.GetAnnotations()
	text, found := annotations[progressAnnotation]
	if !found {
		return nil, nil
	}
	var p Progress
	err := json.Unmarshal([]byte(text), &p)
	switch {
	case p.Version > formatVersion && (p.UID == revision.GetUID() || p.UID == ""):
		return nil, fmt.Errorf("the progress on %s has format %d, and this release of Muster reads up to %d", cluster.RefOf(revision.APIObject), p.Version, formatVersion)
	case err == nil && p.UID == revision.GetUID() && p.Revision == revision.Number && p.Step >= 0 && p.Count >= 0:
		p.Canaries = annotations[canariesAnnotation]
		return &p, nil
	}
	return nil, nil
}

// annotations returns what the revision is to have; an empty value stands for none.
func (p *Progress) annotations() map[string]string {
	data, err := json.Marshal(p)
	if err != nil {
		panic(err) // it has only plain values
	}
	return map[string]string{progressAnnotation: string(data), canariesAnnotation: p.Canaries, PauseAnnotation: p.pauseName()}
}

// Course is the steps in force.
func (p *Progress) Course() Steps {
	switch {
	case p.SkipSteps:
		return nil
	case p.ExtraPause:
		return append(slices.Clip(p.Steps), Step{Kind: ManualPause})
	}
	return slices.Clip(p.Steps)
}

// pastSteps reports whether only the way to 100% is left.
func (p *Progress) pastSteps() bool { return p.Step >= len(p.Course()) }

// currentPause returns the pause that the rollout is in.
func (p *Progress) currentPause() (Step, bool) {
	if p.PausedAt.IsZero() || p.pastSteps() {
		return Step{}, false
	}
	return p.Course()[p.Step], true
}

// pauseName tells the current pause from every other of the workload. It is "" outside one.
func (p *Progress) pauseName() string {
	if _, paused := p.currentPause(); !paused {
		return ""
	}
	return fmt.Sprintf("%d.%d", p.Revision, p.Pauses)
}

// PauseEnd is when the current pause has lasted long enough, or zero if it has no such time.
func (p *Progress) PauseEnd() time.Time {
	if step, paused := p.currentPause(); paused && step.Kind == TimedPause && p.Frozen == "" {
		return p.PausedAt.Add(step.Duration)
	}
	return time.Time{}
}
