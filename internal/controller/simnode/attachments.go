package simnode

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/core/overlay"
)

// forcedDetachDelay is how long stock waits for a node that is not ready to unmount a volume that no pod needs there.
const forcedDetachDelay = 6 * time.Minute

// attachments does the part of stock's attach/detach controller that a pod notices: the pod does not start while
// another node has one of its ReadWriteOnce volumes. It writes no VolumeAttachments.
type attachments struct {
	view *cluster.View
	// users has the pods that are bound to a node, by claim.
	users overlay.Map[cluster.Ref, map[types.UID]*cluster.Pod]
	// waiting has the pods that wait for a volume, by its claim.
	waiting map[cluster.Ref]map[cluster.Ref]bool
	// abandoned has the volumes whose pods have been removed from a node that could not unmount them, by claim. A
	// restart forgets them, and so detaches them early.
	abandoned map[cluster.Ref]abandonedVolume
}

type abandonedVolume struct {
	node     string
	detachAt time.Time
}

// volumeWait says what a pod is waiting for.
type volumeWait struct {
	volume string
	// holder is the pod that has the volume. If it is nil, the volume is detached by force at detachAt.
	holder   *cluster.Pod
	detachAt time.Time
}

func newAttachments(view *cluster.View) attachments {
	return attachments{
		view:      view,
		waiting:   map[cluster.Ref]map[cluster.Ref]bool{},
		abandoned: map[cluster.Ref]abandonedVolume{},
	}
}

func (a *attachments) inherit(original *attachments) {
	a.users = original.users.Fork()
	for claim, pods := range original.waiting {
		a.waiting[claim] = maps.Clone(pods)
	}
	maps.Copy(a.abandoned, original.abandoned)
}

func claimsOf(pod *cluster.Pod) (claims []cluster.Ref) {
	for _, name := range cluster.ClaimNames(pod) {
		claims = append(claims, cluster.Ref{Kind: cluster.KindClaim, Namespace: pod.GetNamespace(), Name: name})
	}
	return claims
}

func (a *attachments) observePod(change cluster.Change, queue *effect.Queue) {
	old, pod := cluster.Versions[*cluster.Pod](change)
	latest := change.Latest().(*cluster.Pod)
	if latest.NodeName == "" {
		return
	}
	wasUsing := old != nil && !old.Finished()
	isUsing := pod != nil && !pod.Finished()
	for _, claim := range claimsOf(latest) {
		a.setUser(claim, latest, isUsing)
		if wasUsing && !isUsing && cluster.HasMounted(old) && a.cannotUnmount(old.NodeName) {
			a.abandoned[claim] = abandonedVolume{node: old.NodeName, detachAt: change.At.Add(forcedDetachDelay)}
		}
		if wasUsing && (!isUsing || pod.Deletion != nil || cluster.HasMounted(old) != cluster.HasMounted(pod)) {
			a.wake(claim, queue)
		}
	}
}

func (a *attachments) setUser(claim cluster.Ref, pod *cluster.Pod, isUsing bool) {
	users := a.users.Edit(claim, maps.Clone)
	if users == nil {
		users = map[types.UID]*cluster.Pod{}
		a.users.Set(claim, users)
	}
	users[pod.UID] = pod
	if !isUsing {
		delete(users, pod.UID)
	}
	if len(users) == 0 {
		a.users.Delete(claim)
	}
}

// cannotUnmount reports whether a node keeps the volumes of its former pods. The out-of-service taint is an
// administrator's word that the node is off, and frees them at once.
func (a *attachments) cannotUnmount(name string) bool {
	node := a.view.Node(name)
	if node == nil {
		return true
	}
	isOutOfService := func(taint corev1.Taint) bool { return taint.Key == corev1.TaintNodeOutOfService }
	isDown := HasFailed(node) || cluster.NodeReadiness(node) != corev1.ConditionTrue
	return isDown && !slices.ContainsFunc(node.Spec.Taints, isOutOfService)
}

// observeNode frees the volumes that a node had kept, if it no longer does.
func (a *attachments) observeNode(name string, queue *effect.Queue) {
	if len(a.abandoned) == 0 || a.cannotUnmount(name) {
		return
	}
	for _, claim := range slices.SortedFunc(maps.Keys(a.abandoned), cluster.Ref.Compare) {
		if a.abandoned[claim].node == name {
			delete(a.abandoned, claim)
			a.wake(claim, queue)
		}
	}
}

// observeStorage takes a change to a claim, a volume or a CSIDriver, any of which may lift the restriction.
func (a *attachments) observeStorage(change cluster.Change, queue *effect.Queue) {
	if change.Kind == cluster.KindClaim && change.New == nil {
		delete(a.abandoned, change.Ref())
	}
	for _, claim := range slices.SortedFunc(maps.Keys(a.waiting), cluster.Ref.Compare) {
		a.wake(claim, queue)
	}
}

// wake enqueues the pods that wait for a claim. Those that must go on waiting are recorded again by waitOf.
func (a *attachments) wake(claim cluster.Ref, queue *effect.Queue) {
	for _, pod := range slices.SortedFunc(maps.Keys(a.waiting[claim]), cluster.Ref.Compare) {
		queue.Add(pod)
	}
	delete(a.waiting, claim)
}

// waitOf returns what keeps a pod from mounting its volumes, or nil. It has the pod enqueued when that may have changed.
func (a *attachments) waitOf(pod *cluster.Pod, hasMounted func(*cluster.Pod) bool, now time.Time) *volumeWait {
	for _, claim := range claimsOf(pod) {
		pv := a.view.VolumeOf(claim.Namespace, claim.Name)
		if !a.view.AttachesToOneNode(pv) {
			continue
		}
		wait := &volumeWait{volume: pv.Name}
		wait.holder = cluster.VolumeHolder(pod, slices.Collect(maps.Values(a.users.Get(claim))), hasMounted)
		if abandoned := a.abandoned[claim]; abandoned.node != pod.NodeName && abandoned.detachAt.After(now) {
			wait.detachAt = abandoned.detachAt
		}
		if wait.holder == nil && wait.detachAt.IsZero() {
			continue
		}
		if a.waiting[claim] == nil {
			a.waiting[claim] = map[cluster.Ref]bool{}
		}
		a.waiting[claim][pod.Ref()] = true
		return wait
	}
	return nil
}

// report shows the pod as ContainerCreating, with the event that stock's attach/detach controller would record.
func (w *volumeWait) report(d *effect.Decision, pod *cluster.Pod, now time.Time) {
	d.RequeueAt = w.detachAt
	if pod.WaitingReason != "" {
		return
	}
	cause := "Volume is already exclusively attached to one node, waiting on detach before it can be attached to another node"
	if w.holder != nil {
		cause = "Volume is already used by pod(s) " + w.holder.Name
	}
	event := effect.Warning(pod, "FailedAttachVolume", fmt.Sprintf("Waiting for detach for volume %q %s", w.volume, cause))
	event.Source = "attachdetach-controller"
	d.Status = new(writeStatus(pod, unmountedStatus(pod, now)).WithEvents(event, nil))
}
