package rollout

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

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

// activeTarget returns the target that decides the goal. Before the first step begins, that is zero pods.
func (p *Progress) activeTarget() Target {
	switch {
	case p.HeldTarget != nil:
		return *p.HeldTarget
	case p.Target != nil:
		return *p.Target
	}
	return Target{}
}

// currentPause returns the pause that the rollout is in.
func (p *Progress) currentPause() (step Step, paused bool) {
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
	step, paused := p.currentPause()
	if !paused || step.Kind != TimedPause || p.Frozen != "" {
		return time.Time{}
	}
	return p.PausedAt.Add(step.Duration)
}
