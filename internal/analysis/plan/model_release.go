package plan

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"

	"github.com/muster-k8s/muster/internal/analysis/why"
	"github.com/muster-k8s/muster/internal/controller/deployment"
	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/controller/rollout"
	"github.com/muster-k8s/muster/internal/controller/traffic"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/core/text"
	"github.com/muster-k8s/muster/internal/driver/sim"
	"github.com/muster-k8s/muster/internal/driver/sim/apiserver"
)

// assumeChecksPass answers every call of a plan. Only the real release can show what its checks measure.
func assumeChecksPass(request effect.CallRequest) (answer sim.CallAnswer) {
	switch request.(type) {
	case effect.QueryPrometheus, effect.GetPods, effect.RunJob:
		answer.Reply = effect.AssumePass{}
	}
	return answer
}

// releaseWatcher notes the extra pods and the shares of traffic that releases go through. It never acts.
type releaseWatcher struct {
	simulation *simulation
	extraPods  map[cluster.Ref]int
	shares     map[cluster.Ref][]TrafficShare
	// revisions has the number of the revision that those figures belong to.
	revisions map[cluster.Ref]int64
}

func newReleaseWatcher(s *simulation) *releaseWatcher {
	return &releaseWatcher{
		simulation: s, extraPods: map[cluster.Ref]int{}, shares: map[cluster.Ref][]TrafficShare{}, revisions: map[cluster.Ref]int64{},
	}
}

func (*releaseWatcher) act() {}

func (r *releaseWatcher) observe(event apiserver.Event) {
	rs, isReplicaSet := event.Object.(*appsv1.ReplicaSet)
	if !isReplicaSet || !rollout.HasProgress(rs) {
		return
	}
	progress, _ := rollout.ProgressOf(deployment.RevisionOf(rs))
	stats := r.simulation.workloads.of(rs)
	if progress == nil || stats == nil || progress.Revision < r.revisions[stats.ref] {
		return
	}
	if progress.Revision > r.revisions[stats.ref] {
		// The release that the change supersedes is not the one to report.
		r.revisions[stats.ref] = progress.Revision
		delete(r.extraPods, stats.ref)
		delete(r.shares, stats.ref)
	}
	if progress.HasExtraPods() {
		r.extraPods[stats.ref] = max(r.extraPods[stats.ref], min(progress.Count, int(*rs.Spec.Replicas)))
	}
	shares := r.shares[stats.ref]
	isNew := len(shares) == 0 || shares[len(shares)-1].CanaryPercent != progress.Traffic.Share
	// The shares on the way between two steps depend on timing, and would only lengthen the list.
	if progress.Traffic.IsSplit && progress.Reached && isNew {
		share := TrafficShare{Seconds: seconds(r.simulation.elapsed()), CanaryPercent: progress.Traffic.Share}
		r.shares[stats.ref] = append(shares, share)
	}
}

func (r *releaseWatcher) addToReport(report *Report, _ *why.Explainer) {
	s := r.simulation
	for _, w := range report.Workloads {
		object := s.get(w.ref)
		if object == nil || !workload.HasRollouts(w.ref.Kind) || !w.affected || !s.baseline.managedBy.Manages(object) {
			continue
		}
		w.ExtraPods = r.extraPods[w.ref]
		w.Traffic = slices.Clone(r.shares[w.ref])
		policy := rollout.PolicyOf(object, registry.SpecOf(object))
		name := report.nameOf(w.ref)
		if len(policy.Checks) > 0 && (w.continuesRollout || s.isRewritten(s.workloads.find(w.ref))) {
			report.Assumptions = append(report.Assumptions, checksRemark(name, policy))
		}
		if !w.inManifests {
			continue
		}
		if caution := policy.RouteCaution(); caution != "" {
			report.Warnings = append(report.Warnings, remarkAbout(name, ServiceNotSplit, "%s: %s", caution))
		}
		if caution := policy.ChecksCaution(); caution != "" {
			report.Warnings = append(report.Warnings, remarkAbout(name, ChecksRunLate, "%s: %s", caution))
		}
		if caution := policy.AutoscalerCaution(); caution != "" && r.isAutoscaled(w.ref) {
			report.Warnings = append(report.Warnings, remarkAbout(name, ExtraPodsAutoscaled, "%s: %s", caution))
		}
	}
}

func checksRemark(name string, policy rollout.Policy) Remark {
	var names []string
	hasJob := false
	for _, c := range policy.Checks {
		names = append(names, c.Name)
		hasJob = hasJob || c.Job != ""
	}
	checks := text.Plural(len(names), "check ", "checks ") + text.List(names) + " passed"
	remark := remarkAbout(name, Checks, "the release of %s is planned as if its %s at the first try", checks)
	if hasJob {
		remark.Message += ", and as if a Job needed no time and no room"
	}
	return remark
}

func (r *releaseWatcher) isAutoscaled(ref cluster.Ref) bool {
	return slices.ContainsFunc(r.simulation.sim.API.List(cluster.KindHPA), func(hpa cluster.APIObject) bool {
		return targetOf(hpa.(*autoscalingv2.HorizontalPodAutoscaler)) == ref
	})
}

// TrafficShare is the canary's share of a route's requests at one step.
type TrafficShare struct {
	Seconds       float64       `json:"seconds"`
	CanaryPercent traffic.Share `json:"canaryPercent"`
}
