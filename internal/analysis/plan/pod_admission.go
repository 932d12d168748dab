package plan

import (
	"cmp"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-k8s/muster/internal/analysis/snapshot"
	"github.com/muster-k8s/muster/internal/controller/scheduling"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

const (
	// containerStartTime is what a container is taken to need before its probes begin.
	containerStartTime = 2 * time.Second
	// A pod that took longer than slowestStart to be ready has more likely lost its readiness since, and regained it.
	maxTimeToReady = 30 * time.Minute
	// A pod of the snapshot that is overdue by lateBy is taken never to become ready.
	readinessGracePeriod = 2 * time.Minute
)

// revisionKey is the pods of one revision of one owner.
type revisionKey struct {
	owner    types.UID
	revision string
}

func revisionKeyOf(pod *corev1.Pod) revisionKey {
	if owner := cluster.ControllerOf(pod); owner != nil {
		return revisionKey{owner.UID, pod.Labels[appsv1.ControllerRevisionHashLabelKey]}
	}
	return revisionKey{owner: pod.UID}
}

// kubelets tell the stand-in kubelet how pods behave, by the annotations of simulated nodes.
type kubelets struct {
	ledger    *podTracker
	slimmer   *snapshot.PodTrimmer
	scheduler *scheduling.Scheduler
	start     *snapshot.Snapshot
	// starting are the snapshot's pods that are on their way up. The others stay as they are.
	starting map[types.UID]*corev1.Pod
	// doomed has the outcome of the revisions that have broken pods and no ready one.
	doomed map[revisionKey]string
	// assumed has what was taken off new pods, since nothing here would see to it.
	assumed map[Remark]bool
	created int
	err     error
}

func newKubelets(r *Request, l *podTracker) *kubelets {
	k := &kubelets{
		ledger: l, slimmer: snapshot.NewPodTrimmer(), start: r.Start,
		starting: map[types.UID]*corev1.Pod{}, doomed: map[revisionKey]string{}, assumed: map[Remark]bool{},
	}
	var unready []*corev1.Pod
	working := map[revisionKey]bool{}
	for _, object := range r.Start.Of(cluster.KindPod) {
		switch pod := object.(*corev1.Pod); {
		case cluster.ReadySince(pod) != nil:
			working[revisionKeyOf(pod)] = true
			k.learnFrom(pod)
		case pod.DeletionTimestamp == nil && !cluster.IsFinal(pod.Status.Phase):
			unready = append(unready, pod)
		}
	}
	var compactor cluster.Compactor
	for _, pod := range unready {
		node, _ := r.Start.Get(cluster.NodeRef(pod.Spec.NodeName)).(*corev1.Node)
		switch outcome := k.diagnose(pod, compactor.Pod(pod)); {
		case node != nil && cluster.NodeReadiness(node) != corev1.ConditionTrue:
		case outcome == "":
			k.starting[pod.UID] = k.script(pod.DeepCopy())
		case !working[revisionKeyOf(pod)]:
			k.doomed[revisionKeyOf(pod)] = outcome
		}
	}
	return k
}

func (k *kubelets) learnFrom(pod *corev1.Pod) {
	restarted := slices.ContainsFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.RestartCount > 0 })
	if w := k.ledger.of(pod); w != nil && pod.Status.StartTime != nil && !restarted {
		if took := cluster.ReadySince(pod).Sub(pod.Status.StartTime.Time); took >= 0 && took <= maxTimeToReady {
			w.startUps = append(w.startUps, took)
		}
	}
}

// diagnose returns the outcome that an unready pod has shown, or "" if it may just be starting.
func (k *kubelets) diagnose(pod *corev1.Pod, record *cluster.Pod) string {
	delay, _ := k.timeToReady(pod)
	switch {
	case record.PullFailing:
		return "image-pull-error"
	case record.CrashLoopRestarts > 0:
		return "crash-loop"
	case record.Started != 0 && k.start.Taken.Sub(record.Started.Time()) > delay+readinessGracePeriod:
		return "never-ready"
	}
	return ""
}

func (k *kubelets) timeToReady(pod *corev1.Pod) (time.Duration, Basis) {
	if delay, err := time.ParseDuration(pod.Annotations[cluster.ReadyAfterAnnotation]); err == nil {
		return delay, FromAnnotation
	}
	if w := k.ledger.of(pod); w != nil && len(w.startUps) > 0 {
		if !slices.IsSorted(w.startUps) {
			slices.Sort(w.startUps)
		}
		return max(w.startUps[len(w.startUps)/2], time.Second), FromPods
	}
	var slowest int32
	for _, c := range pod.Spec.Containers {
		var wait int32
		for _, probe := range []*corev1.Probe{c.StartupProbe, c.ReadinessProbe} {
			if probe != nil {
				wait += probe.InitialDelaySeconds + probe.PeriodSeconds*probe.SuccessThreshold
			}
		}
		slowest = max(slowest, wait)
	}
	if slowest == 0 {
		return containerStartTime, Assumed
	}
	return containerStartTime + time.Duration(slowest)*time.Second, FromProbes
}

// script annotates a pod with how it will behave.
func (k *kubelets) script(pod *corev1.Pod) *corev1.Pod {
	delay, basis := k.timeToReady(pod)
	if w := k.ledger.of(pod); w != nil {
		w.timeToReady = &TimeToReady{seconds(delay), basis}
	}
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, cluster.ReadyAfterAnnotation, cmp.Or(pod.Annotations[cluster.ReadyAfterAnnotation], delay.String()))
	if outcome := cmp.Or(pod.Annotations[cluster.OutcomeAnnotation], k.doomed[revisionKeyOf(pod)]); outcome != "" {
		pod.Annotations[cluster.OutcomeAnnotation] = outcome
	}
	return pod
}

func (k *kubelets) inherited(pod *cluster.Pod) bool {
	old := k.start.Get(pod.Ref())
	return old != nil && old.GetUID() == pod.UID && k.starting[pod.UID] == nil
}

// alter is the last step in a new pod's admission.
func (k *kubelets) alter(pod *corev1.Pod) (*corev1.Pod, error) {
	if k.created++; k.created+len(k.start.Of(cluster.KindPod)) > 2*snapshot.MaxPods {
		k.err = snapshot.ErrTooManyPods
		return nil, k.err
	}
	assume := func(applies bool, code RemarkCode, message string) {
		if applies {
			k.assumed[Remark{code, message}] = true
		}
	}
	spec := &pod.Spec
	if !k.scheduler.Serves(spec.SchedulerName) {
		assume(true, OtherScheduler, "the scheduler "+spec.SchedulerName+": its pods are placed as "+k.scheduler.Name()+" would place them")
		spec.SchedulerName = k.scheduler.Name()
	}
	assume(len(spec.SchedulingGates) > 0, Gates, "scheduling gates: they are taken to be lifted at once")
	assume(len(spec.ReadinessGates) > 0, Gates, "readiness gates: they are taken to open at once")
	assume(len(spec.ResourceClaims) > 0 || spec.SchedulingGroup != nil, OtherScheduler, "resource claims and scheduling groups: pods are placed without regard to them")
	assume(spec.RuntimeClassName != nil, OtherKind, "RuntimeClasses: their overhead and their choice of nodes are left out")
	spec.SchedulingGates, spec.ResourceClaims, spec.SchedulingGroup, pod.Status.Conditions = nil, nil, nil, nil
	return k.slimmer.Trim(k.script(pod)), nil
}
