package plan

import (
	"slices"
	"time"

	"github.com/muster-k8s/muster/internal/analysis/autoscaling"
	"github.com/muster-k8s/muster/internal/analysis/unread"
	"github.com/muster-k8s/muster/internal/analysis/why"
	"github.com/muster-k8s/muster/internal/controller/rollout"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// Report is the result of a plan. Scripts depend on its JSON, which docs/plan.md describes. Every time in it is
// in simulated seconds since the change. The caller owns it, and may change it.
type Report struct {
	Verdict Verdict `json:"verdict"`
	// TieBreak is set if another try reached the opposite verdict, or the order of stock's DaemonSet rollout decides it.
	TieBreak bool `json:"tieBreak,omitempty"`
	// Seconds is when the last workload or drain completed, or stopped making progress.
	Seconds float64 `json:"seconds"`
	// Settled is false if the cluster was still changing when the plan was cut off.
	Settled bool `json:"settled"`
	// Horizon is when the plan was cut off. It is zero if the plan settled.
	Horizon float64 `json:"horizonSeconds,omitempty"`
	// FailedOn lists the values of --fail-on that apply. The caller fills it in, before rendering the report.
	FailedOn []Concern `json:"failedOn,omitempty"`

	Cluster Cluster `json:"cluster"`
	// Changes has a phrase for each part of the scenario.
	Changes []string `json:"changes"`
	// Workloads are those in the manifests and those that the change affects, with the worst first.
	Workloads []*Workload `json:"workloads"`
	// Drains are in the order in which the nodes are drained.
	Drains []*Drain `json:"drains,omitempty"`
	// Upgrade is nil unless the scenario has one. Each of its nodes also has a drain.
	Upgrade *Upgrade `json:"upgrade,omitempty"`
	// AddedNodes are those of the scenario, and then those that an upgrade or an autoscaler orders.
	AddedNodes []AddedNodes `json:"addedNodes,omitempty"`
	// MoreNodes are nodes with which a fresh plan has succeeded in every try, and with any one fewer has not. It is nil
	// if none are needed, or if no type of node in the cluster would help.
	MoreNodes []MoreNodes `json:"moreNodes,omitempty"`
	// StuckWithMoreNodes has the workloads, and the nodes of the drains, that are stuck even with MoreNodes.
	StuckWithMoreNodes []ObjectName `json:"stuckWithMoreNodes,omitempty"`

	Warnings []Remark `json:"warnings,omitempty"`
	// Unread has the lists that failed, and that could change the outcome. A MissingKinds warning repeats each.
	Unread []unread.Item `json:"unread,omitempty"`
	// Unmodelled lists what could affect this change on the real cluster, and is not simulated.
	Unmodelled []Remark `json:"unmodelled,omitempty"`
	// Assumptions say what the plan takes the cluster's admission to do, and on what evidence, and that checks pass.
	Assumptions []Remark `json:"assumptions,omitempty"`
	// AlreadyBroken explains the workloads that were broken before the change, and that it makes no worse.
	AlreadyBroken []why.Explanation `json:"alreadyBroken,omitempty"`
	// Timeline is sorted by time.
	Timeline []Moment `json:"timeline"`

	// namespace is left out of the names that the report prints.
	namespace string
	zones     zoneChanges
	// mayGetOtherNodes is set if something is stuck for want of a node that an autoscaler may add, beyond what is modelled.
	mayGetOtherNodes bool
	// change is what was planned, and try is the try that the report describes.
	change *change
	try    int
	// work is what that try cost.
	work int
	// unlisted has the other workloads that the simulation has judged, and untouched describes any of the rest. Both are
	// kept until the tries have been compared.
	unlisted  []*Workload
	untouched func(cluster.Ref) *Workload
}

// Verdict is the overall result of a plan.
type Verdict string

const (
	// OK means that no workload and no drain is stuck.
	OK Verdict = "ok"
	// GetsStuck means that at least one is.
	GetsStuck Verdict = "stuck"
)

// Outcome is how a workload or a drain ends.
type Outcome string

const (
	// Unchanged is for a workload that the change does not affect, or that was already broken and is no worse.
	Unchanged Outcome = "unchanged"
	// Complete is for a drain that finishes, and for a workload that the change affects and that ends healthy.
	Complete Outcome = "complete"
	// Stuck is for a workload or a drain that does not finish, and for rollout annotations that would not work.
	Stuck Outcome = "stuck"
)

// Cluster describes the snapshot from which the plan starts.
type Cluster struct {
	Nodes int `json:"nodes"`
	Pods  int `json:"pods"`
	// Muster names the controllers that Muster runs in place of stock's. It is empty, but not nil, if there are none.
	Muster []string `json:"musterControllers"`
}

// Workload is the result for one workload, Job or other controller of pods, or for one pod that has no controller.
// Its counts of pods leave out those that are terminating or finished.
type Workload struct {
	Kind      string  `json:"kind"`
	Namespace string  `json:"namespace"`
	Name      string  `json:"name"`
	Outcome   Outcome `json:"outcome"`
	// Reason is the code of the root cause if the workload is stuck, and empty otherwise.
	Reason why.Code `json:"reason"`
	// TieBreak is set if another try differed in whether the workload is stuck, has downtime or is preempted.
	TieBreak bool `json:"tieBreak,omitempty"`
	// Seconds is when the workload completes, or stops making progress.
	Seconds float64 `json:"seconds"`

	// Changed has the paths of the fields that the workload's manifest alters, and ChangedValues says how. Both are
	// empty for a workload that the manifest creates.
	Changed       []string      `json:"changed,omitempty"`
	ChangedValues []FieldChange `json:"changedValues,omitempty"`

	// Wanted is the desired number of pods at the end.
	Wanted int `json:"wanted"`
	// StartAvailable, MinAvailable and EndAvailable count the available pods before the change, at the lowest
	// point, and at the end.
	StartAvailable int `json:"startAvailable"`
	MinAvailable   int `json:"minAvailable"`
	EndAvailable   int `json:"endAvailable"`
	// Downtime is set if the workload had available or Ready pods and drops to none, unless it is scaled to zero.
	Downtime bool `json:"downtime,omitempty"`
	// DowntimeAllowed is set if the workload has downtime, and the scenario allows that.
	DowntimeAllowed bool `json:"downtimeAllowed,omitempty"`
	// NotUpdated counts the pods that are left on an old revision.
	NotUpdated int `json:"notUpdated,omitempty"`
	// Left describes the nodes that a DaemonSet's rollout goes on without.
	Left rollout.LeftNodes `json:"left,omitzero"`
	// OnLostNodes is how many of a DaemonSet's Wanted pods are for nodes that are down. They do not count against it.
	OnLostNodes int `json:"onLostNodes,omitempty"`
	// Gone is set if the object is deleted, by the scenario or as an evicted pod that has no controller.
	Gone bool `json:"gone,omitempty"`

	// PeakPods and PeakRequests are the highest values at any moment. Each resource may peak at another time.
	PeakPods     int      `json:"peakPods"`
	PeakRequests Requests `json:"peakRequests"`
	// ZonesBefore and ZonesAfter count the pods in each zone. ZonesAfter leaves out the pods on lost nodes.
	ZonesBefore map[string]int `json:"zonesBefore,omitempty"`
	ZonesAfter  map[string]int `json:"zonesAfter,omitempty"`

	// Preempted and Evicted count pods. PreemptedPods and EvictedPods name the first 20 of each.
	Preempted     int      `json:"preempted,omitempty"`
	PreemptedPods []string `json:"preemptedPods,omitempty"`
	Evicted       int      `json:"evicted,omitempty"`
	EvictedPods   []string `json:"evictedPods,omitempty"`
	Pauses        []Pause  `json:"pauses,omitempty"`
	// ExtraPods is the most canaries that any step runs on top of the usual pods.
	ExtraPods int `json:"extraPods,omitempty"`
	// Traffic has an entry for each step at which the canary's share of a route is another.
	Traffic []TrafficShare `json:"traffic,omitempty"`
	// TimeToReady is nil if the workload has no pod that needs to start, or the change does not affect it.
	TimeToReady *TimeToReady `json:"timeToReady,omitempty"`
	// Why is nil unless the workload is stuck.
	Why *why.Explanation `json:"why,omitempty"`

	ref         cluster.Ref
	inManifests bool
	// deleted is set if the scenario itself deletes the workload.
	deleted bool
	// affected is false if the change makes no difference to the workload.
	affected bool
	// finishes is set for a new Job, whose pods finish when others would become ready.
	finishes bool
	// downtimeCause is meaningless unless Downtime is set.
	downtimeCause removal
	// continuesRollout is set if its figures include a rollout that began before the change.
	continuesRollout bool
	// otherTry says what the tie-break decides, if TieBreak is set.
	otherTry string
	// otherCounts says how another try differed in the numbers of available pods, or is "".
	otherCounts string
	// chart is empty if the change does not affect the workload's pods.
	chart chart
}

// Ref names the workload.
func (w *Workload) Ref() cluster.Ref { return w.ref }

// chart is a workload's pods over time, for the HTML page.
type chart struct {
	// revisions has a title for each element of sample.byRevision.
	revisions []string
	samples   []sample
	// floor is the fewest available pods that maxUnavailable allows, and ceiling the most pods that maxSurge allows.
	floor, ceiling int
}

// Pause is a manual pause in a rollout. The plan promotes it immediately.
type Pause struct {
	// Step is the number of the step, counting from 1.
	Step    int     `json:"step"`
	Seconds float64 `json:"seconds"`
	// NewPods is how many pods run the new revision during the pause.
	NewPods int `json:"newPods"`
}

// TimeToReady is how long the plan assumes that a new pod takes from starting to being ready.
type TimeToReady struct {
	Seconds float64 `json:"seconds"`
	Basis   Basis   `json:"basis"`
}

// Basis is the source of a TimeToReady.
type Basis string

// The plan uses the first of these sources that is available.
const (
	// FromAnnotation is the pod's sim.muster.dev/ready-after annotation.
	FromAnnotation Basis = "annotation"
	// FromPods is the median of the workload's ready pods in the snapshot.
	FromPods Basis = "pods"
	// FromProbes is a fixed start-up time, plus the delays of the pod's startup and readiness probes.
	FromProbes Basis = "probes"
	// Assumed is the fixed start-up time alone.
	Assumed Basis = "assumed"
)

// Drain is the result of draining one node.
type Drain struct {
	Node string `json:"node"`
	// Outcome is Complete or Stuck.
	Outcome Outcome `json:"outcome"`
	// TieBreak is set if another try had the other outcome.
	TieBreak bool `json:"tieBreak,omitempty"`
	// Seconds is when the last pod left the node. It is zero if the drain is stuck.
	Seconds float64 `json:"seconds"`
	Evicted int     `json:"evicted"`
	// Why explains a stuck drain. It is nil if the drain never started, because earlier drains were stuck.
	Why *why.Explanation `json:"why,omitempty"`
	// BlockedBy has the workloads whose pods a PodDisruptionBudget keeps on the node, if the drain is stuck.
	BlockedBy []ObjectName `json:"blockedBy,omitempty"`

	isForUpgrade bool
}

// Upgrade is the result of a rolling upgrade of nodes.
type Upgrade struct {
	// Outcome is Complete or Stuck.
	Outcome Outcome `json:"outcome"`
	// Upgraded counts those of the Nodes that are back or have been replaced, and Seconds is when the last of them was.
	Nodes    int     `json:"nodes"`
	Upgraded int     `json:"upgraded"`
	Seconds  float64 `json:"seconds"`
	// StopsAt names the first node that holds a stuck upgrade up, and Reason is the code of the root cause. Both are empty
	// if the upgrade was still under way when the plan ended.
	StopsAt string   `json:"stopsAt,omitempty"`
	Reason  why.Code `json:"reason,omitempty"`
}

// AddedNodes counts new nodes that have the size of the node named Like.
type AddedNodes struct {
	Count int    `json:"count"`
	Like  string `json:"like"`
	// Zone is "" for nodes that have none.
	Zone string     `json:"zone"`
	By   NodeSource `json:"by"`
	// Group is the NodePool, or the selector of the node group, if an autoscaler adds the nodes.
	Group string `json:"group,omitempty"`
}

// NodeSource is what adds a node.
type NodeSource string

// The sources of nodes.
const (
	ByFlag              NodeSource = "add-nodes"
	ByUpgrade           NodeSource = "upgrade"
	ByKarpenter                    = NodeSource(autoscaling.Karpenter)
	ByClusterAutoscaler            = NodeSource(autoscaling.ClusterAutoscaler)
)

// MoreNodes recommends adding Count nodes that resemble the node named Like.
type MoreNodes struct {
	Count int    `json:"count"`
	Like  string `json:"like"`
}

// ObjectName identifies a workload or a node.
type ObjectName struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`

	ref cluster.Ref
}

// NameOf returns the name of an object.
func NameOf(ref cluster.Ref) ObjectName {
	kind, name := ref.KindAndName()
	return ObjectName{kind, ref.Namespace, name, ref}
}

// Ref returns the reference from which the name was made.
func (n ObjectName) Ref() cluster.Ref { return n.ref }

// Remark is a warning, an assumption, or a statement that something is not modelled.
type Remark struct {
	Code    RemarkCode `json:"code"`
	Message string     `json:"message"`
	// subject is the name in Message of the one object that it is about, or "". A page joins the remarks that differ
	// in nothing else.
	subject string
}

// RemarkCode identifies the subject of a Remark, for scripts.
type RemarkCode string

// These codes appear in Report.Warnings.
const (
	Downtime     RemarkCode = "Downtime"
	Preemption   RemarkCode = "Preemption"
	MissingKinds RemarkCode = "MissingKinds"
	FieldsKept   RemarkCode = "FieldsKept"
	PodSecurity  RemarkCode = "PodSecurity"
	Quota        RemarkCode = "Quota"
	NoDryRun     RemarkCode = "NoDryRun"

	ServerWarning RemarkCode = "ServerWarning"
	WebhookDown   RemarkCode = "WebhookDown"

	FieldsRemoved   RemarkCode = "FieldsRemoved"
	AllowedDowntime RemarkCode = "AllowedDowntime"
	DeletedInUse    RemarkCode = "DeletedInUse"
	NoNamespace     RemarkCode = "NoNamespace"
	ConfigChanged   RemarkCode = "ConfigChanged"
	ConfigMayChange RemarkCode = "ConfigMayChange"
	ComesBack       RemarkCode = "ComesBack"
	CutOff          RemarkCode = "CutOff"
	// ChangeStuck appears only in a Survey.
	ChangeStuck RemarkCode = "ChangeStuck"

	ChecksRunLate       RemarkCode = "ChecksRunLate"
	ServiceNotSplit     RemarkCode = "ServiceNotSplit"
	ExtraPodsAutoscaled RemarkCode = "ExtraPodsAutoscaled"
)

// These codes appear in Report.Unmodelled.
const (
	Webhook        RemarkCode = "Webhook"
	Autoscaler     RemarkCode = "Autoscaler"
	OtherScheduler RemarkCode = "OtherScheduler"
	OtherKind      RemarkCode = "OtherKind"
	Gates          RemarkCode = "Gates"
	NodeAutoscaler RemarkCode = "NodeAutoscaler"
)

// These codes appear in Report.Assumptions, as do Webhook, OtherScheduler, Gates and NodeAutoscaler.
const (
	Injection   RemarkCode = "Injection"
	Checks      RemarkCode = "Checks"
	NodeUpgrade RemarkCode = "NodeUpgrade"
)

// Moment is one entry in the timeline.
type Moment struct {
	Seconds float64 `json:"seconds"`
	Message string  `json:"message"`
}

// seconds converts a duration to the unit that reports use, rounded to a millisecond.
func seconds(duration time.Duration) float64 { return duration.Round(time.Millisecond).Seconds() }

// Concern is a value of --fail-on: a reason to fail a plan in which nothing is stuck.
type Concern string

const (
	concernDowntime   Concern = "downtime"
	concernPreemption Concern = "preemption"
	concernUnmodelled Concern = "unmodelled"
	concernIncomplete Concern = "incomplete"
)

// Concerns lists every Concern.
var Concerns = []Concern{concernDowntime, concernPreemption, concernUnmodelled, concernIncomplete}

// Has reports whether a concern applies to the plan.
func (r *Report) Has(concern Concern) bool {
	switch concern {
	case concernDowntime:
		return r.warns(Downtime)
	case concernPreemption:
		return r.warns(Preemption)
	case concernUnmodelled:
		return len(r.Unmodelled) > 0
	case concernIncomplete:
		return r.warns(MissingKinds) || r.warns(CutOff)
	default:
		return false
	}
}

func (r *Report) warns(code RemarkCode) bool {
	return slices.ContainsFunc(r.Warnings, func(warning Remark) bool { return warning.Code == code })
}
