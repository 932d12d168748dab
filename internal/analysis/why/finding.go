package why

import (
	"slices"
	"time"
)

// Code is the category of a Finding. Scripts depend on the values, which docs/why.md lists.
type Code string

// The codes, by area.
const (
	// Rollouts.
	Paused           Code = "Paused"
	Held             Code = "Held"
	Aborted          Code = "Aborted"
	BadSteps         Code = "BadSteps"
	StepsIgnored     Code = "StepsIgnored"
	NodesLeft        Code = "NodesLeft"
	MusterDown       Code = "MusterDown"
	StepsUnconfirmed Code = "StepsUnconfirmed"
	SelectorOverlap  Code = "SelectorOverlap"
	// Checks and routes.
	CheckFailed       Code = "CheckFailed"
	CheckInconclusive Code = "CheckInconclusive"
	CheckPending      Code = "CheckPending"
	RouteNotSplit     Code = "RouteNotSplit"
	RoutePending      Code = "RoutePending"
	// Controllers.
	ControllerIdle   Code = "ControllerIdle"
	BlockedOrdinal   Code = "BlockedOrdinal"
	NameTaken        Code = "NameTaken"
	QuotaExceeded    Code = "QuotaExceeded"
	AdmissionRefused Code = "AdmissionRefused"
	JobFailed        Code = "JobFailed"
	// Scheduling.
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
	// Node autoscalers.
	AutoscalerLimit      Code = "AutoscalerLimit"
	AutoscalerCannotHelp Code = "AutoscalerCannotHelp"
	UnknownNodeSize      Code = "UnknownNodeSize"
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
	ComesBack        Code = "ComesBack"
	// DoNotDisrupt and NodePoolBudget keep Karpenter from replacing a node.
	DoNotDisrupt   Code = "DoNotDisrupt"
	NodePoolBudget Code = "NodePoolBudget"

	// Horizon means that a plan ended while the object was still progressing.
	Horizon Code = "Horizon"
	// HookBlocks means that a plan never applied the object's manifest, because a Helm hook does not finish.
	HookBlocks Code = "HookBlocks"
	// Churn means that a plan stopped a controller that kept replacing its pods or its revisions.
	Churn Code = "Churn"
	// TooManyPods means that a plan stopped a controller that wanted far more pods than the nodes can hold.
	TooManyPods Code = "TooManyPods"
	// NotRead means that the answer depends on something that could not be read.
	NotRead Code = "NotRead"
	// Unknown means that no cause was found.
	Unknown Code = "Unknown"
)

// State grades a finding or an object. Later values are worse.
type State uint8

// The states.
const (
	// Fine means that nothing is wrong. A finding in this state is only information.
	Fine State = iota
	// Progressing means that the problem is expected to end without anyone's help.
	Progressing
	// Waiting means that a rollout is paused until a user promotes or resumes it.
	Waiting
	// Undetermined means that the object may be stuck, and that what would tell could not be read.
	Undetermined
	// Stuck means that something has to be fixed.
	Stuck
)

// String returns the state's name in JSON output. Scripts depend on the names.
func (s State) String() string {
	switch s {
	case Fine:
		return "ok"
	case Progressing:
		return "progressing"
	case Waiting:
		return "paused"
	case Undetermined:
		return "unknown"
	default:
		return "stuck"
	}
}

// MarshalText implements encoding.TextMarshaler.
func (s State) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// Finding is one statement in a tree of causes.
type Finding struct {
	Code Code `json:"code"`
	// Text is a clause with no initial capital and no full stop, such as "its claim data does not exist".
	Text string `json:"message"`
	// Notes are further lines, printed below Text.
	Notes []string `json:"notes,omitempty"`
	// Pods names the pods that the finding is about, if it is about pods.
	Pods []string `json:"pods,omitempty"`
	// Causes explain this finding. A finding that has none is a root cause.
	Causes []*Finding `json:"causes,omitempty"`

	// state grades this finding alone. Use worstState to include its causes.
	state State
	// fixes are alternatives, each in the imperative, such as "add a node".
	fixes []string
	// lastFixes are alternatives that are offered after the fixes of the causes.
	lastFixes []string
	// since is when the problem began, or zero if that is not known.
	since time.Time
}

// stuck returns a finding that needs a fix.
func stuck(code Code, message string, fixes ...string) *Finding {
	return &Finding{Code: code, Text: message, state: Stuck, fixes: fixes}
}

// progressing returns a finding that is not itself a reason to call the object stuck, though its causes may be.
func progressing(code Code, message string) *Finding {
	return &Finding{Code: code, Text: message, state: Progressing}
}

// Fixes returns the alternatives of the finding and of its causes.
func (f *Finding) Fixes() []string { return f.appendFixes(nil) }

// because adds the causes that are not nil, and returns f.
func (f *Finding) because(causes ...*Finding) *Finding {
	f.Causes = append(f.Causes, withoutNil(causes)...)
	return f
}

// withoutNil returns the findings that are not nil, in a new slice.
func withoutNil(findings []*Finding) []*Finding {
	var kept []*Finding
	for _, finding := range findings {
		if finding != nil {
			kept = append(kept, finding)
		}
	}
	return kept
}

// walk visits every finding in the trees, each before its causes.
func walk(findings []*Finding, visit func(*Finding)) {
	for _, finding := range findings {
		visit(finding)
		walk(finding.Causes, visit)
	}
}

// worstState returns the worst state of the findings and all their causes.
func worstState(findings ...*Finding) State {
	worst := Fine
	walk(findings, func(f *Finding) { worst = max(worst, f.state) })
	return worst
}

// appendFixes appends the fixes of a finding and of its causes, leaving out those that are in the list already.
func (f *Finding) appendFixes(list []string) []string {
	list = appendMissing(list, f.fixes...)
	for _, cause := range f.Causes {
		list = cause.appendFixes(list)
	}
	return appendMissing(list, f.lastFixes...)
}

func appendMissing(list []string, items ...string) []string {
	for _, item := range items {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}
