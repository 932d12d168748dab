package manager

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/driver/live"
)

// kube-scheduler serves all of its profiles under one Lease, so it serves none of them while Muster holds that
// Lease. Its profiles are in a file on its host, and their pods look like those of any second scheduler. So Muster
// goes by the harm: when pods wait for a scheduler that never comes, it offers the Lease to stock.

const (
	// strandedInterval is how often the Lease's holder looks for stranded pods. A pod must be found twice in a row.
	strandedInterval = 5 * time.Second
	// offerDuration is how long Muster's processes leave an offered Lease alone. A standby kube-scheduler tries to
	// acquire it at least every 4.4 seconds by default.
	offerDuration = 10 * time.Second
	// releasedDuration is the duration with which client-go and Muster release a Lease that anyone may take.
	releasedDuration = time.Second
	// No pod is scheduled during an offer that nobody takes, so the time between offers doubles between these limits.
	shortestOfferGap = time.Minute
	longestOfferGap  = 24 * time.Hour
)

var stockSchedulerLease = cluster.Ref{Kind: cluster.KindLease, Namespace: metav1.NamespaceSystem, Name: "kube-scheduler"}

var errStrandedPods = errors.New("pods wait for a profile that Muster lacks")

// offerBackoff spaces out the offers of one process.
type offerBackoff struct {
	made      int
	notBefore time.Time
}

// awaitStrandedPods returns true once the Lease should be offered to stock, and false when ctx ends.
func (e *leaderElector) awaitStrandedPods(ctx context.Context) bool {
	m := e.manager
	var earlier map[types.UID]string
	for sleep(ctx, max(strandedInterval, time.Until(e.offers.notBefore))) {
		waiting, err := listUnattendedPods(ctx, m.client, m.Engine.SchedulerNames())
		if err != nil && ctx.Err() == nil {
			m.Log.Warn("Cannot check for pods that wait for another profile of kube-scheduler", "err", err)
		}
		names := sets.New[string]()
		for uid, name := range waiting {
			if earlier[uid] != "" {
				names.Insert(name)
			}
		}
		earlier = waiting
		if names.Len() == 0 {
			continue
		}
		e.offers.made++
		e.offers.notBefore = time.Now().Add(controller.Backoff(shortestOfferGap, longestOfferGap, e.offers.made))
		m.Log.Error("Pods wait for a scheduler that may be a profile of kube-scheduler, so Muster offers it the Lease",
			"schedulerNames", strings.Join(sets.List(names), ", "),
			"mend", "list those profiles in --config, start those schedulers, or delete the pods")
		return true
	}
	return false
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

// respectOffer makes an offered Lease look held, so that no Muster process takes it before its duration has passed.
// An offer is a Lease without a holder and with a duration longer than usual. Stock takes such a Lease at once.
func respectOffer(lease *coordinationv1.Lease) {
	duration := time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second
	if ptr.Deref(lease.Spec.HolderIdentity, "") == "" && duration > releasedDuration {
		lease.Spec.HolderIdentity = new(stockSchedulerLease.Name)
	}
}
