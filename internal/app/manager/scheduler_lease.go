package manager

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/driver/live"
)

const (
	// profileInterval is how often the holder of kube-scheduler's Lease looks for a profile that it lacks.
	profileInterval = 10 * time.Second
	// refusalInterval is how often a process that refuses that Lease says so again.
	refusalInterval = 5 * time.Minute
	// abandonedAfterLeases is how many lease durations kube-scheduler gets to restart.
	abandonedAfterLeases = 4
)

// findLackingProfile returns nil if this process may hold its Lease. It also returns nil if it cannot tell, because
// a failed list must not leave a cluster without a scheduler.
func (e *leaderElector) findLackingProfile(ctx context.Context) *LackingProfileError {
	if e.lease != stockSchedulerLease {
		return nil
	}
	m := e.manager
	// The events are read once for each time that stock has held the Lease, since listing them is expensive.
	stockHost := e.stockHost.Swap(nil)
	if e.ignoresEvents.Load() {
		stockHost = nil
	}
	err := checkProfiles(ctx, m.client, m.Engine, ptr.Deref(stockHost, ""))
	lacking, found := errors.AsType[*LackingProfileError](err)
	if err != nil && !found && ctx.Err() == nil {
		e.stockHost.CompareAndSwap(nil, stockHost)
		m.Log.Warn("Cannot check whether kube-scheduler has profiles that Muster lacks", "err", err)
	}
	return lacking
}

// awaitLackingProfile returns once this process must give up its Lease. It returns nil when ctx ends. The search goes
// on because kube-scheduler is often stopped for a takeover, and shows its configuration only when it is back.
func (e *leaderElector) awaitLackingProfile(ctx context.Context) *LackingProfileError {
	if e.lease != stockSchedulerLease {
		<-ctx.Done()
		return nil
	}
	var unattended unattendedPods
	for sleep(ctx, profileInterval) {
		if lacking := e.findLackingProfile(ctx); lacking != nil {
			return lacking
		}
		unattended.warn(ctx, e.manager)
	}
	return nil
}

// refuseLease leaves the Lease to stock until ctx ends. The sign of the profile may pass, but the profile does not.
//
// A forged event must not leave a cluster without a scheduler, so for that sign it returns once the Lease is abandoned.
func (e *leaderElector) refuseLease(ctx context.Context, cause *LackingProfileError) {
	election, log := e.manager.Election, e.manager.Log
	var lastLogged time.Time
	var lastVersion string
	lastWritten := time.Now()
	for ctx.Err() == nil {
		if time.Since(lastLogged) >= refusalInterval {
			log.Error("The scheduler refuses to start", "err", cause)
			lastLogged = time.Now()
		}
		// This read also lets Muster's own Lease say whether stock holds this one.
		lease, err := e.client.Get(ctx, e.lease.Name, metav1.GetOptions{})
		if err == nil && lease.ResourceVersion != lastVersion {
			lastVersion = lease.ResourceVersion
			lastWritten = time.Now()
		}
		if cause.isFromEvent && time.Since(lastWritten) > abandonedAfterLeases*election.LeaseDuration {
			log.Error("The scheduler starts without that profile, because kube-scheduler has not come back", "err", cause)
			e.ignoresEvents.Store(true)
			return
		}
		sleep(ctx, election.RetryPeriod)
	}
}

// unattendedPods finds the pods that wait for a scheduler that is not running, which may be a profile that left no sign.
type unattendedPods struct {
	// earlier has the pods that the last call found, and warned has the schedulerNames that they have been reported under.
	earlier map[types.UID]string
	warned  map[string]bool
}

// warn logs each schedulerName for which a pod has waited since the last call, once for as long as such pods remain.
func (u *unattendedPods) warn(ctx context.Context, m *manager) {
	waiting, err := listUnattendedPods(ctx, m.client, m.Engine.SchedulerNames())
	if err != nil {
		return
	}
	names := map[string]bool{}
	for uid, name := range waiting {
		if u.earlier[uid] != "" {
			names[name] = true
		}
	}
	for name := range names {
		if !u.warned[name] {
			m.Log.Warn("Pods wait for a scheduler that is not running. If it is a profile of kube-scheduler, list it in --config",
				"schedulerName", name)
		}
	}
	u.earlier = waiting
	u.warned = names
}

// listUnattendedPods returns the schedulerName of each pod that waits for a scheduler other than the served ones,
// and that no scheduler has reported on.
func listUnattendedPods(ctx context.Context, client *live.Client, served []string) (map[types.UID]string, error) {
	selectors := []fields.Selector{fields.OneTermEqualSelector("spec.nodeName", "")}
	for _, name := range served {
		selectors = append(selectors, fields.OneTermNotEqualSelector("spec.schedulerName", name))
	}
	scope := live.Scope{Fields: fields.AndSelectors(selectors...).String()}
	names := map[types.UID]string{}
	err := client.Each(ctx, cluster.KindPod, scope, func(object cluster.APIObject) error {
		if pod := object.(*corev1.Pod); isUnattended(pod) {
			names[pod.UID] = pod.Spec.SchedulerName
		}
		return nil
	})
	return names, err
}

// isUnattended reports whether an unbound pod is ready to be scheduled, and has had no verdict. An old verdict counts,
// because a scheduler that finds a pod unschedulable again leaves the time of the condition as it is.
func isUnattended(pod *corev1.Pod) bool {
	isVerdict := func(condition corev1.PodCondition) bool {
		// The API server sets SchedulingGated itself, and the condition stays when the gates are removed.
		return condition.Type == corev1.PodScheduled && condition.Reason != corev1.PodReasonSchedulingGated
	}
	isWaiting := pod.Status.Phase == corev1.PodPending && pod.DeletionTimestamp == nil && len(pod.Spec.SchedulingGates) == 0
	return isWaiting && !slices.ContainsFunc(pod.Status.Conditions, isVerdict)
}
