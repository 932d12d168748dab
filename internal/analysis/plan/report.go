package plan

import (
	"slices"
	"strings"
	"time"

	"github.com/muster-k8s/muster/internal/analysis/why"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// Report is a plan. Scripts depend on its JSON.
type Report struct {
	Verdict Verdict `json:"verdict"`
	// TieBreak is set if another try had the other verdict.
	TieBreak bool `json:"tieBreak,omitempty"`
	// Seconds is when the last thing happened. If it is not Settled, the plan was cut off at Horizon.
	Seconds float64 `json:"seconds"`
	Settled bool    `json:"settled"`
	Horizon float64 `json:"horizonSeconds,omitempty"`
	// FailedOn is for the caller to fill in.
	FailedOn []Concern `json:"failedOn,omitempty"`

	Cluster   Cluster     `json:"cluster"`
	Changes   []string    `json:"changes"`
	Workloads []*Workload `json:"workloads"`
	Drains    []*Drain    `json:"drains,omitempty"`
	// MoreNodes would give room to every pod that has none.
	MoreNodes     []MoreNodes       `json:"moreNodes,omitempty"`
	Warnings      []Remark          `json:"warnings,omitempty"`
	Unmodelled    []Remark          `json:"unmodelled,omitempty"`
	AlreadyBroken []why.Explanation `json:"alreadyBroken,omitempty"`
	Timeline      []Moment          `json:"timeline"`

	namespace               string
	zonesBefore, zonesAfter []zone
	preemptedUnmodelled     int
}

// Verdict is ok or stuck.
type Verdict string

// The verdicts.
const (
	OK        Verdict = "ok"
	GetsStuck Verdict = "stuck"
)

// Outcome is how a workload or a drain ends.
type Outcome string

// The outcomes.
const (
	Unchanged Outcome = "unchanged"
	Complete  Outcome = "complete"
	Stuck     Outcome = "stuck"
)

// Cluster is what the plan starts from.
type Cluster struct {
	Nodes int `json:"nodes"`
	Pods  int `json:"pods"`
	// Muster lists the controllers that are not stock's.
	Muster []string `json:"musterControllers"`
}

// Workload is what becomes of one.
type Workload struct {
	Kind      string  `json:"kind"`
	Namespace string  `json:"namespace"`
	Name      string  `json:"name"`
	Outcome   Outcome `json:"outcome"`
	// Reason is empty unless it is stuck, and then has the code of the root cause.
	Reason   why.Code `json:"reason"`
	TieBreak bool     `json:"tieBreak,omitempty"`
	// Seconds is when it completes, or stops moving.
	Seconds float64 `json:"seconds"`

	Wanted         int  `json:"wanted"`
	StartAvailable int  `json:"startAvailable"`
	MinAvailable   int  `json:"minAvailable"`
	EndAvailable   int  `json:"endAvailable"`
	Downtime       bool `json:"downtime,omitempty"`
	// NotUpdated pods are left on an old revision. Gone is for a pod that has no controller to bring it back.
	NotUpdated int  `json:"notUpdated,omitempty"`
	Gone       bool `json:"gone,omitempty"`

	PeakPods     int            `json:"peakPods"`
	PeakRequests Requests       `json:"peakRequests"`
	ZonesBefore  map[string]int `json:"zonesBefore,omitempty"`
	ZonesAfter   map[string]int `json:"zonesAfter,omitempty"`

	Preempted     int              `json:"preempted,omitempty"`
	PreemptedPods []string         `json:"preemptedPods,omitempty"`
	Evicted       int              `json:"evicted,omitempty"`
	EvictedPods   []string         `json:"evictedPods,omitempty"`
	Pauses        []Pause          `json:"pauses,omitempty"`
	TimeToReady   *TimeToReady     `json:"timeToReady,omitempty"`
	Why           *why.Explanation `json:"why,omitempty"`

	ref         cluster.Ref
	inManifests bool
	chart       chart
}

// chart is a workload's history, and the bounds of its strategy.
type chart struct {
	revisions      []string
	samples        []sample
	floor, ceiling int
}

// Requests are those of pods that are not terminating.
type Requests struct {
	MilliCPU int64 `json:"milliCPU"`
	Memory   int64 `json:"memoryBytes"`
}

// Pause is a manual one, which the plan passes at once.
type Pause struct {
	Step    int     `json:"step"`
	Seconds float64 `json:"seconds"`
	NewPods int     `json:"newPods"`
}

// TimeToReady is how long a new pod is taken to need.
type TimeToReady struct {
	Seconds float64 `json:"seconds"`
	Basis   Basis   `json:"basis"`
}

// Basis is where that comes from.
type Basis string

// The bases, in order of preference.
const (
	FromAnnotation Basis = "annotation"
	FromPods       Basis = "pods"
	FromProbes     Basis = "probes"
	Assumed        Basis = "assumed"
)

// Drain is what becomes of one. It has no Why if it never gets its turn.
type Drain struct {
	Node     string           `json:"node"`
	Outcome  Outcome          `json:"outcome"`
	TieBreak bool             `json:"tieBreak,omitempty"`
	Seconds  float64          `json:"seconds"`
	Evicted  int              `json:"evicted"`
	Why      *why.Explanation `json:"why,omitempty"`
}

// MoreNodes are nodes to add.
type MoreNodes struct {
	Count int    `json:"count"`
	Like  string `json:"like"`
}

// Remark is a warning, or something that is not modelled.
type Remark struct {
	Code    RemarkCode `json:"code"`
	Message string     `json:"message"`
}

// RemarkCode is the kind of a Remark.
type RemarkCode string

// The codes of warnings, and then those of what is not modelled.
const (
	Downtime     RemarkCode = "Downtime"
	Preemption   RemarkCode = "Preemption"
	MissingKinds RemarkCode = "MissingKinds"
	FieldsKept   RemarkCode = "FieldsKept"

	Webhook        RemarkCode = "Webhook"
	Autoscaler     RemarkCode = "Autoscaler"
	OtherScheduler RemarkCode = "OtherScheduler"
	OtherKind      RemarkCode = "OtherKind"
	Gates          RemarkCode = "Gates"
)

// Moment is a line of the timeline.
type Moment struct {
	Seconds float64 `json:"seconds"`
	Message string  `json:"message"`
}

func seconds(duration time.Duration) float64 { return duration.Round(time.Millisecond).Seconds() }

// Concern is something for which a plan that settles can be failed all the same.
type Concern string

// Concerns are the values of --fail-on.
var Concerns = []Concern{"downtime", "preemption", "unmodelled"}

// Has reports whether the plan gives cause for the concern.
func (r *Report) Has(concern Concern) bool {
	return concern == "unmodelled" && len(r.Unmodelled) > 0 ||
		slices.ContainsFunc(r.Warnings, func(w Remark) bool { return strings.EqualFold(string(w.Code), string(concern)) })
}
