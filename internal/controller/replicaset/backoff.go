package replicaset

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

const (
	// earlyFailureWindow is how soon after its creation a pod must fail to count as failing at once.
	earlyFailureWindow = time.Minute

	initialBackoff = time.Second
	maxBackoff     = 5 * time.Minute
	// backoffResetAfter is how long after its last hold a streak still counts.
	backoffResetAfter = 2 * maxBackoff
)

// failedPodBackoff is a run of replacements that all failed at once.
type failedPodBackoff struct {
	rounds    int
	until     time.Time
	cause     string
	announced bool
}

// updateBackoff lengthens the owner's streak when a pod fails at once, and ends it
// when one becomes ready.
func (c *Controller) updateBackoff(change cluster.Change) {
	old, pod := cluster.Versions[*cluster.Pod](change)
	if old == nil || pod == nil {
		return
	}
	owner := cluster.ControllerOf(pod)
	if !c.kind.MatchesOwner(owner) {
		return
	}
	if pod.Ready && !old.Ready {
		delete(c.backoffs, owner.UID)
	}
	failedAtOnce := old.Active() && !old.Ready && pod.Phase == corev1.PodFailed && pod.Deletion == nil &&
		change.At.Sub(pod.Created.Time()) < earlyFailureWindow
	streak := c.backoffs[owner.UID]
	// Pods that fail during a hold were made in the round that caused it.
	if !failedAtOnce || change.At.Before(streak.until) ||
		c.view.Get(cluster.Ref{Kind: c.kind, Namespace: pod.GetNamespace(), Name: owner.Name}) == nil {
		return
	}
	if change.At.Sub(streak.until) > backoffResetAfter {
		streak.rounds = 0
	}
	c.backoffs[owner.UID] = failedPodBackoff{
		rounds: streak.rounds + 1,
		until:  change.At.Add(controller.Backoff(initialBackoff, maxBackoff, streak.rounds+1)),
		cause:  fmt.Sprintf("pod %s failed at once (%s)", pod.Name, pod.Failure),
	}
}

// waitForBackoff reports whether the set must wait before it creates pods, and says why.
func (c *Controller) waitForBackoff(d *effect.Decision, s replicaSet, now time.Time) bool {
	streak := c.backoffs[s.object.GetUID()]
	if !now.Before(streak.until) {
		return false
	}
	d.Requeue(streak.until)
	if !streak.announced {
		hold := controller.Backoff(initialBackoff, maxBackoff, streak.rounds)
		d.Events = append(d.Events, effect.Warning(s.object, "FailedPodBackoff", fmt.Sprintf("Waiting %s to create pods, because %s", hold, streak.cause)))
		streak.announced = true
		c.backoffs[s.object.GetUID()] = streak
	}
	return true
}
