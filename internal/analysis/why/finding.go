package why

import (
	"slices"
	"strings"
	"time"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// Code is the kind of a Finding. Scripts depend on the values.
type Code string

// The codes.
const (
	// Rollouts.
	Paused       Code = "Paused"
	Held         Code = "Held"
	Aborted      Code = "Aborted"
	BadSteps     Code = "BadSteps"
	StepsIgnored Code = "StepsIgnored"
	// Controllers.
	ControllerIdle   Code = "ControllerIdle"
	BlockedOrdinal   Code = "BlockedOrdinal"
	NameTaken        Code = "NameTaken"
	QuotaExceeded    Code = "QuotaExceeded"
	AdmissionRefused Code = "AdmissionRefused"
	// Placement.
	Unschedulable    Code = "Unschedulable"
	SchedulingGated  Code = "SchedulingGated"
	SchedulerMissing Code = "SchedulerMissing"
	NoNodes          Code = "NoNodes"
	NoRoom           Code = "NoRoom"
	NodeSelector     Code = "NodeSelector"
	Taint            Code = "Taint"
	Cordoned         Code = "Cordoned"
	TopologySpread   Code = "TopologySpread"
	PodAffinity      Code = "PodAffinity"
	PodAntiAffinity  Code = "PodAntiAffinity"
	HostPort         Code = "HostPort"
	Volume           Code = "Volume"
	// Pods on nodes.
	Starting       Code = "Starting"
	ImagePull      Code = "ImagePull"
	CrashLoop      Code = "CrashLoop"
	ContainerError Code = "ContainerError"
	NotReady       Code = "NotReady"
	ReadinessGate  Code = "ReadinessGate"
	PodFailed      Code = "PodFailed"
	Terminating    Code = "Terminating"
	Finalizer      Code = "Finalizer"
	NodeDown       Code = "NodeDown"
	// Drains.
	DisruptionBudget Code = "DisruptionBudget"
	Unmanaged        Code = "Unmanaged"

	// Horizon is for a plan that ends too soon to tell.
	Horizon Code = "Horizon"
	Unknown Code = "Unknown"
)

// State is how bad things are. Later values are worse.
type State uint8

// The states.
const (
	Fine State = iota
	// Progressing is for what will end by itself, as far as can be told.
	Progressing
	Waiting
	Stuck
)

func (s State) String() string { return [...]string{"ok", "progressing", "paused", "stuck"}[s] }

// MarshalText implements encoding.TextMarshaler.
func (s State) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// Finding is one link in a chain of causes.
type Finding struct {
	Code Code   `json:"code"`
	Text string `json:"message"`
	// Notes are further lines.
	Notes []string `json:"notes,omitempty"`
	// Pods are those that have this in common.
	Pods   []string   `json:"pods,omitempty"`
	Causes []*Finding `json:"causes,omitempty"`

	state State
	// fixes are alternatives, each in the imperative.
	fixes []string
	// lastFixes come after those of the causes.
	lastFixes []string
	since     time.Time
}

func stuck(code Code, text string, mends ...string) *Finding {
	return &Finding{Code: code, Text: text, state: Stuck, fixes: mends}
}

func progressing(code Code, text string) *Finding {
	return &Finding{Code: code, Text: text, state: Progressing}
}

// because adds causes, and passes over those that are nil.
func (f *Finding) because(causes ...*Finding) *Finding {
	f.Causes = append(f.Causes, slices.DeleteFunc(causes, func(cause *Finding) bool { return cause == nil })...)
	return f
}

// walk visits findings before their causes.
func walk(findings []*Finding, visit func(*Finding)) {
	for _, f := range findings {
		visit(f)
		walk(f.Causes, visit)
	}
}

func worstState(findings ...*Finding) (state State) {
	walk(findings, func(f *Finding) { state = max(state, f.state) })
	return state
}

// Explanation is the answer about one object.
type Explanation struct {
	Ref       cluster.Ref `json:"-"`
	Kind      string      `json:"kind"`
	Namespace string      `json:"namespace,omitempty"`
	Name      string      `json:"name"`
	State     State       `json:"state"`
	// Reason is the code of the root cause.
	Reason  Code       `json:"reason,omitempty"`
	Summary string     `json:"message"`
	Since   time.Time  `json:"since,omitzero"`
	Causes  []*Finding `json:"causes,omitempty"`
	// SimilarPods are other pods of the same owner, with the same symptoms.
	SimilarPods []string `json:"alike,omitempty"`
	// Fixes each answer one cause.
	Fixes []string `json:"mends,omitempty"`
}

func newExplanation(ref cluster.Ref, summary string, causes ...*Finding) Explanation {
	x := Explanation{Ref: ref, Kind: ref.Kind.String(), Namespace: ref.Namespace, Name: ref.Name, Summary: summary}
	x.Causes = new(Finding).because(causes...).Causes
	slices.SortStableFunc(x.Causes, func(a, b *Finding) int { return int(worstState(b)) - int(worstState(a)) })
	x.State = worstState(x.Causes...)
	for next := x.Causes; len(next) > 0; next = next[0].Causes {
		x.Reason = next[0].Code
	}
	for _, cause := range x.Causes {
		walk([]*Finding{cause}, func(f *Finding) {
			if worstState(f) == x.State && x.Since.IsZero() {
				x.Since = f.since
			}
		})
		ways := cause.appendFixes(nil)
		if mend := strings.Join(ways, ", or "); mend != "" && !slices.Contains(x.Fixes, mend) {
			x.Fixes = append(x.Fixes, mend)
		}
	}
	return x
}

// appendFixes adds the mends of a finding and its causes to those that are known.
func (f *Finding) appendFixes(known []string) []string {
	add := func(mends []string) {
		for _, mend := range mends {
			if !slices.Contains(known, mend) {
				known = append(known, mend)
			}
		}
	}
	add(f.fixes)
	for _, cause := range f.Causes {
		known = cause.appendFixes(known)
	}
	add(f.lastFixes)
	return known
}

// Obvious is the explanation of an object that is stuck for one reason, which the caller knows.
func Obvious(ref cluster.Ref, summary string, code Code, cause string, mends ...string) Explanation {
	return newExplanation(ref, summary, stuck(code, cause, mends...))
}
