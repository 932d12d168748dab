package plan

import (
	"cmp"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/driver/sim/apiserver"
)

// ledger follows every pod, and keeps the figures of each workload up to date.
type ledger struct {
	get      func(cluster.Ref) cluster.APIObject
	accounts map[cluster.Ref]*account
	byOwner  map[types.UID]*account
	pods     map[types.UID]*standing
	// ripening are ready pods that are not yet available, and nextRipe is when the first will be.
	ripening []*standing
	nextRipe time.Time
	// changed are the accounts to sample at the end of the instant.
	changed []*account
	// strays counts, by the kind of their owner, the pods that were removed and whose controller is not modelled.
	// Unreplaced are those that have no successor yet.
	strays          map[string]int
	preemptedStrays int
	unreplaced      []*corev1.Pod

	origin, lastMove time.Time
	failedPods       int
}

// standing is what a pod counts for.
type standing struct {
	account  *account
	revision int
	requests Requests
	zone     string
	// availableAt is zero unless the pod is ready.
	availableAt                     time.Time
	active, available, lost, ousted bool
}

func newLedger(get func(cluster.Ref) cluster.APIObject) *ledger {
	return &ledger{get: get, accounts: map[cluster.Ref]*account{}, byOwner: map[types.UID]*account{}, pods: map[types.UID]*standing{}, strays: map[string]int{}}
}

// named returns the account of a workload or of a pod without one, and nil for any other kind.
func (l *ledger) named(ref cluster.Ref) *account {
	if l.accounts[ref] == nil && (ref.Kind == cluster.KindPod || slices.Contains(workloadKinds, ref.Kind)) {
		l.accounts[ref] = &account{ref: ref, zones: map[string]int{}}
	}
	return l.accounts[ref]
}

// of returns the account that a pod or a revision belongs to. It is nil under an owner that is not modelled.
func (l *ledger) of(object cluster.Object) *account {
	owner := cluster.ControllerOf(object)
	if owner == nil {
		return l.named(cluster.RefOf(object))
	}
	w, known := l.byOwner[owner.UID]
	if kind := ownerKind(object); !known && kind != 0 {
		if found := l.get(cluster.Ref{Kind: kind, Namespace: object.GetNamespace(), Name: owner.Name}); found != nil && found.GetUID() == owner.UID {
			// A ReplicaSet counts for its Deployment. A workload that an operator owns counts for itself.
			if cluster.KindDeployment.MatchesOwner(cluster.ControllerOf(found)) {
				w = l.of(found)
			}
			if w == nil {
				w = l.named(cluster.RefOf(found))
			}
		}
	}
	l.byOwner[owner.UID] = w
	return w
}

// open starts the books with the pods that are there before the change.
func (l *ledger) open(api *apiserver.Server, now time.Time, healthOf func(cluster.Ref) health) {
	for _, kind := range workloadKinds {
		for _, object := range api.List(kind) {
			if ownerKind(object) != cluster.KindDeployment {
				l.named(cluster.RefOf(object))
			}
		}
	}
	for _, pod := range api.List(cluster.KindPod) {
		l.observe(pod.(*corev1.Pod), false, now)
	}
	l.origin, l.lastMove, l.failedPods, l.changed = now, now, 0, nil
	for _, w := range l.accounts {
		w.open(healthOf(w.ref))
	}
}

func (l *ledger) observe(pod *corev1.Pod, gone bool, now time.Time) {
	l.ripen(now)
	s := l.pods[pod.UID]
	if s == nil {
		s = l.enter(pod)
	}
	if gone {
		delete(l.pods, pod.UID)
	}
	if !s.ousted && pod.DeletionTimestamp != nil {
		l.noteOusting(s, pod)
	}
	if s.account == nil {
		return
	}
	next := *s
	next.active = pod.DeletionTimestamp == nil && !cluster.IsFinal(pod.Status.Phase)
	if s.active && pod.Status.Phase == corev1.PodFailed {
		l.failedPods++
	}
	if node := l.get(cluster.NodeRef(pod.Spec.NodeName)); node != nil {
		next.zone = cmp.Or(zoneOf(node), noZone)
	}
	next.availableAt = time.Time{}
	if since := cluster.ReadySince(pod); since != nil && next.active && !s.lost {
		next.availableAt = effect.Latest(since.Time, time.Unix(1, 0)).Add(minReadyOf(l.get(s.account.ref)))
	}
	next.available = !next.availableAt.IsZero() && !next.availableAt.After(now)
	if !next.available && !next.availableAt.IsZero() && !next.availableAt.Equal(s.availableAt) {
		l.ripening = append(l.ripening, s)
		l.nextRipe = effect.Earliest(l.nextRipe, next.availableAt)
	}
	l.update(s, next, now)
}

func minReadyOf(object cluster.APIObject) time.Duration {
	if object == nil || !workload.HasRollouts(cluster.KindOf(object)) {
		return 0
	}
	return time.Duration(registry.SpecOf(object).MinReadySeconds) * time.Second
}

func (l *ledger) enter(pod *corev1.Pod) *standing {
	s := &standing{account: l.of(pod)}
	if l.pods[pod.UID] = s; s.account != nil {
		requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
		s.requests = Requests{requests.Cpu().MilliValue(), requests.Memory().Value()}
		s.revision = s.account.revision(revisionOf(pod))
	}
	return s
}

// revisionOf is the name of a pod's ReplicaSet, or the label of its ControllerRevision.
func revisionOf(pod *corev1.Pod) string {
	if owner := cluster.ControllerOf(pod); cluster.KindReplicaSet.MatchesOwner(owner) {
		return owner.Name
	}
	return pod.Labels[appsv1.ControllerRevisionHashLabelKey]
}

func (l *ledger) noteOusting(s *standing, pod *corev1.Pod) {
	s.ousted = true
	i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.DisruptionTarget })
	switch {
	case i < 0 || l.origin.IsZero():
	case s.account == nil:
		l.strays[cluster.ControllerOf(pod).Kind]++
		l.unreplaced = append(l.unreplaced, pod)
		l.preemptedStrays += int(workload.One(pod.Status.Conditions[i].Reason == corev1.PodReasonPreemptionByScheduler))
	case pod.Status.Conditions[i].Reason == corev1.PodReasonPreemptionByScheduler:
		s.account.preempted.add(pod.Name, pod.Status.Conditions[i].LastTransitionTime.Time)
	default:
		s.account.evicted.add(pod.Name, pod.Status.Conditions[i].LastTransitionTime.Time)
	}
}

func (l *ledger) update(s *standing, next standing, now time.Time) {
	w, moved := s.account, next.active != s.active || next.available != s.available || next.zone != s.zone
	if !moved {
		*s = next
		return
	}
	w.count(s, -1)
	*s = next
	w.count(s, 1)
	w.noteExtremes()
	if w.lastMove = now; !w.unsampled {
		w.unsampled, l.changed = true, append(l.changed, w)
	}
	l.lastMove = now
}

// ripen counts the pods that have been ready for long enough.
func (l *ledger) ripen(now time.Time) {
	if l.nextRipe.IsZero() || l.nextRipe.After(now) {
		return
	}
	l.nextRipe = time.Time{}
	l.ripening = slices.DeleteFunc(l.ripening, func(s *standing) bool {
		if s.availableAt.After(now) {
			l.nextRipe = effect.Earliest(l.nextRipe, s.availableAt)
			return false
		}
		next := *s
		next.available = !s.availableAt.IsZero()
		l.update(s, next, now)
		return true
	})
}

// lose counts pods as unavailable from the moment that their node goes, not from when that is noticed.
func (l *ledger) lose(pods []*cluster.Pod, now time.Time) {
	for _, pod := range pods {
		if s := l.pods[pod.UID]; s != nil && s.account != nil {
			next := *s
			next.lost, next.available, next.availableAt = true, false, time.Time{}
			l.update(s, next, now)
		}
	}
}

func (l *ledger) sample(now time.Time) {
	l.ripen(now)
	for _, w := range l.changed {
		w.sample(seconds(now.Sub(l.origin)))
	}
	l.changed = l.changed[:0]
}
