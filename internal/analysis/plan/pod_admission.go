package plan

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/analysis/snapshot"
	"github.com/muster-k8s/muster/internal/controller/scheduling"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// podAdmission is the last admission step for the pods that one simulation creates.
type podAdmission struct {
	baseline  *Baseline
	workloads *workloadIndex
	trimmer   *snapshot.PodTrimmer
	// scheduler is set when the simulation builds its controllers.
	scheduler *scheduling.Scheduler

	// unmodelled has a remark for each feature that a new pod used, and that the plan does not model.
	unmodelled map[Remark]bool
	// created counts the pods that have reached this step.
	created int
	// err is set once there are too many pods. The controllers see only a refused write, so settle returns it.
	err error
}

func newPodAdmission(baseline *Baseline, workloads *workloadIndex) *podAdmission {
	return &podAdmission{
		baseline:   baseline,
		workloads:  workloads,
		trimmer:    snapshot.NewPodTrimmer(),
		unmodelled: map[Remark]bool{},
	}
}

// mutate prepares a new pod for the simulation, and trims it as a snapshot's pods are trimmed.
func (a *podAdmission) mutate(pod *corev1.Pod) (*corev1.Pod, error) {
	a.created++
	// The limit is doubled so that a plan can replace every pod of the largest snapshot.
	if a.created+len(a.baseline.start.Of(cluster.KindPod)) > 2*snapshot.MaxPods {
		a.err = snapshot.ErrTooManyPods
		return nil, a.err
	}
	a.bypassUnmodelled(pod)
	a.baseline.behavior.annotate(pod, a.workloads)
	return a.trimmer.Trim(pod), nil
}

// bypassUnmodelled records the features of a pod that the plan does not model. It removes those that would keep
// the pod from being scheduled, because nothing in the simulation would act on them.
func (a *podAdmission) bypassUnmodelled(pod *corev1.Pod) {
	spec := &pod.Spec
	if !a.scheduler.Serves(spec.SchedulerName) {
		const format = "the scheduler %s: its pods are placed as %s would place them"
		a.record(OtherScheduler, fmt.Sprintf(format, spec.SchedulerName, a.scheduler.Name()))
		spec.SchedulerName = a.scheduler.Name()
	}
	if len(spec.SchedulingGates) > 0 {
		a.record(Gates, "scheduling gates: they are taken to be lifted at once")
	}
	if len(spec.ReadinessGates) > 0 {
		a.record(Gates, "readiness gates: they are taken to open at once")
	}
	if len(spec.ResourceClaims) > 0 || spec.SchedulingGroup != nil {
		a.record(OtherScheduler, "resource claims and scheduling groups: pods are placed without regard to them")
	}
	spec.SchedulingGates = nil
	spec.ResourceClaims = nil
	spec.SchedulingGroup = nil
	// The only condition that a new pod can have is the one that says that it is gated.
	pod.Status.Conditions = nil
}

func (a *podAdmission) record(code RemarkCode, message string) {
	a.unmodelled[Remark{code, message}] = true
}
