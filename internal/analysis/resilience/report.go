package resilience

import (
	"slices"

	"github.com/muster-k8s/muster/internal/analysis/plan"
	"github.com/muster-k8s/muster/internal/analysis/why"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// Report is the result of Run. Scripts depend on its JSON, which docs/resilience.md describes.
type Report struct {
	// Harm is that of the worst scenario.
	Harm Harm `json:"harm"`
	// FailedOn lists the values of --fail-on that apply. The caller fills it in, before rendering the report.
	FailedOn []Concern `json:"failedOn,omitempty"`
	plan.Survey
	// Comparison is nil unless a change was made first.
	Comparison *Comparison `json:"comparison,omitempty"`
	// Findings and Scenarios have the worst first. Neither is nil.
	Findings  []*Finding  `json:"findings"`
	Scenarios []*Scenario `json:"scenarios"`
	// AlreadyBroken explains the workloads that are broken without any scenario.
	AlreadyBroken []why.Explanation `json:"alreadyBroken,omitempty"`

	// nodes are for the map on the HTML page.
	nodes []cluster.APIObject
}

// Harm grades what a scenario does. Later values are worse.
type Harm uint8

// The grades.
const (
	NoHarm Harm = iota
	// Preemption means that pods are preempted, and come back.
	Preemption
	// Stuck means that a workload stays short of pods, or that a drain or a restart does not finish.
	Stuck
	// Downtime means that a workload has no available pod for a while.
	Downtime
	// Outage means that a workload has no available pod until someone acts.
	Outage
)

// String returns the name in JSON output, which is also a class on the HTML page.
func (h Harm) String() string {
	return [...]string{"none", "preemption", "stuck", "downtime", "outage"}[h]
}

// MarshalText implements encoding.TextMarshaler.
func (h Harm) MarshalText() ([]byte, error) { return []byte(h.String()), nil }

// Kind is a kind of scenario.
type Kind string

// The kinds. Each is also the name of the flag with which "muster plan" plans it.
const (
	LoseNode Kind = "lose-node"
	LoseZone Kind = "lose-zone"
	Drain    Kind = "drain"
	Restart  Kind = "restart"
	HPAMax   Kind = "hpa-max"
)

// Kinds lists every Kind.
var Kinds = []Kind{LoseNode, LoseZone, Drain, Restart, HPAMax}

// Event is what happens in a scenario.
type Event struct {
	Kind Kind `json:"kind"`
	// Target is a node, a zone, or a workload as KIND/NAME. It is "all" for HPAMax.
	Target string `json:"target"`
	// Namespace is that of the workload.
	Namespace string `json:"namespace,omitempty"`

	// restarted is the zero value for any other kind than Restart.
	restarted cluster.Ref
}

// Scenario is one plan, and its result.
type Scenario struct {
	Event
	// Verdict and TieBreak are the plan's.
	Verdict  plan.Verdict `json:"verdict"`
	TieBreak bool         `json:"tieBreak,omitempty"`
	Harm     Harm         `json:"harm"`
	// Workloads are those that are harmed, with the worst first. It is never nil.
	Workloads []*Workload `json:"workloads"`

	// losesEveryNode is set for the loss of a cluster's only zone or node.
	losesEveryNode bool
	injuries       []injury
	doubts         plan.Doubts
}

// Workload is what a scenario does to one workload. The fields that a plan's workload has too mean the same.
type Workload struct {
	plan.ObjectName
	Harm Harm `json:"harm"`
	// Causes has the cause of each finding that the workload is part of, for this scenario.
	Causes   []Cause      `json:"causes"`
	Outcome  plan.Outcome `json:"outcome"`
	Reason   why.Code     `json:"reason,omitempty"`
	Downtime bool         `json:"downtime,omitempty"`
	TieBreak bool         `json:"tieBreak,omitempty"`
	// Pods is nil for a workload that only blocks a drain.
	*Pods
}

// Pods counts a workload's pods.
type Pods struct {
	Wanted       int `json:"wanted"`
	MinAvailable int `json:"minAvailable"`
	EndAvailable int `json:"endAvailable"`
	Preempted    int `json:"preempted,omitempty"`
}

// Finding is one cause of one grade of harm, with all the workloads and scenarios in which it shows.
type Finding struct {
	Harm  Harm  `json:"harm"`
	Cause Cause `json:"cause"`
	// Reason is the code of the root cause in Why.
	Reason why.Code `json:"reason,omitempty"`
	// Message is a clause about any one of the workloads, and Remedy is in the imperative.
	Message string `json:"message"`
	Remedy  string `json:"remedy"`
	// TieBreak is set if chance decides the harm in every one of the scenarios.
	TieBreak  bool              `json:"tieBreak,omitempty"`
	Workloads []plan.ObjectName `json:"workloads"`
	Scenarios []Event           `json:"scenarios"`
	// Why explains what is stuck in the first of the scenarios. It is nil if nothing is.
	Why *why.Explanation `json:"why,omitempty"`
}

// Comparison says what a change does to the worst harm that each workload meets in each kind of scenario.
type Comparison struct {
	// Neither list is nil.
	Worse  []Difference `json:"worse"`
	Better []Difference `json:"better"`
}

// Difference is about one workload, or about a node whose drain is stuck for no workload's sake.
type Difference struct {
	plan.ObjectName
	Scenario Kind `json:"scenario"`
	Before   Harm `json:"before"`
	After    Harm `json:"after"`
}

// Concern is a value of --fail-on.
type Concern string

const (
	concernOutage     Concern = "outage"
	concernDowntime   Concern = "downtime"
	concernStuck      Concern = "stuck"
	concernPreemption Concern = "preemption"
	concernUnmodelled Concern = "unmodelled"
	concernIncomplete Concern = "incomplete"
	// ConcernWorse needs a change.
	ConcernWorse Concern = "worse"
)

// Concerns lists every Concern.
var Concerns = []Concern{
	concernOutage, concernDowntime, concernStuck, concernPreemption, ConcernWorse, concernUnmodelled, concernIncomplete,
}

// Has reports whether a concern applies.
func (r *Report) Has(concern Concern) bool {
	switch concern {
	case concernOutage:
		return r.Harm == Outage
	case concernDowntime:
		return r.Harm >= Downtime
	case concernStuck:
		return slices.ContainsFunc(r.Findings, func(f *Finding) bool { return f.Harm == Stuck || f.Harm == Outage })
	case concernPreemption:
		return slices.ContainsFunc(r.Findings, func(f *Finding) bool { return f.Cause == Preempted })
	case ConcernWorse:
		return r.Comparison != nil && len(r.Comparison.Worse) > 0
	case concernUnmodelled:
		return len(r.Unmodelled) > 0
	case concernIncomplete:
		return r.IsIncomplete()
	default:
		return false
	}
}
