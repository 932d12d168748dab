package why

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/controller/deployment"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

const markOutOfService = "give it the taint " + corev1.TaintNodeOutOfService + ":NoExecute"

// explainHeldVolume explains a pod that has waited since the given time for a ReadWriteOnce volume that a pod on
// another node has. It returns nil for any other pod.
func (e *Explainer) explainHeldVolume(pod *cluster.Pod, since time.Time) *Finding {
	if cluster.HasMounted(pod) {
		return nil
	}
	for _, claim := range cluster.ClaimNames(pod) {
		holder := cluster.VolumeHolder(pod, e.View.ClaimUsers(pod.GetNamespace(), claim), cluster.HasMounted)
		if holder == nil {
			continue
		}
		restricted, known := e.attachesToOneNode(pod, claim)
		switch {
		case restricted:
			return e.describeHolder(pod, holder, claim, since)
		case !known:
			return cannotTell(fmt.Sprintf("pod %s on %s has its claim %s too, whose volume may attach to only one node",
				holder.Name, holder.NodeName, claim))
		}
	}
	return nil
}

// attachesToOneNode goes by the claim and the pod's events if the user may not read volumes or CSIDrivers.
func (e *Explainer) attachesToOneNode(pod *cluster.Pod, claimName string) (restricted, known bool) {
	namespace := pod.GetNamespace()
	claim := e.View.Claims.Get(namespace, claimName)
	if claim != nil && cluster.AllowsManyNodes(claim.Status.AccessModes) {
		return false, true
	}
	if !e.lacks(namespace, cluster.KindClaim, cluster.KindVolume, cluster.KindCSIDriver) {
		return e.View.AttachesToOneNode(e.View.VolumeOf(namespace, claimName)), true
	}
	events, _ := e.events(pod)
	if wait := lastDetachWait(events); wait != nil && claim != nil {
		return strings.Contains(wait.Message, strconv.Quote(claim.Spec.VolumeName)), true
	}
	return false, slices.ContainsFunc(events, isAttachSuccess)
}

func (e *Explainer) describeHolder(pod, holder *cluster.Pod, claim string, since time.Time) *Finding {
	deploy := e.deploymentOf(pod)
	isSibling := cluster.ControllerOf(pod) != nil && slices.Contains(e.View.Pods.Siblings(pod), holder)
	isOldPod := deploy != nil && !isSibling && e.deploymentOf(holder) == deploy
	name := "pod " + holder.Name
	if isOldPod {
		name = "its own old " + name
	}
	message := fmt.Sprintf("its claim %s is ReadWriteOnce, and %s holds the volume on %s", claim, name, holder.NodeName)
	finding := stuck(Volume, message)
	nodeDown := e.nodeDownUnder(holder)
	switch {
	case nodeDown != nil:
		nodeDown.fixes = []string{"bring " + holder.NodeName + " back", markOutOfService + " once you are sure that it is off"}
		finding.because(nodeDown)
	case holder.Deletion != nil:
		terminating := e.examineDeleted(holder, nil)
		terminating.Text = "that pod " + terminating.singular
		return progressing(Volume, message).because(terminating.Finding)
	case isOldPod:
		e.noteVolumeDeadlock(finding, deploy, since)
	case isSibling:
		finding.fixes = []string{"run one replica", "give each pod a claim of its own", "use a ReadWriteMany claim"}
	default:
		finding.fixes = []string{"run it on the same node as " + holder.Name, "stop that pod", "use a ReadWriteMany claim"}
	}
	return finding
}

// noteVolumeDeadlock adds what a rolling update can do about an old pod that holds the volume of a new one.
func (e *Explainer) noteVolumeDeadlock(finding *Finding, deploy *appsv1.Deployment, since time.Time) {
	finding.fixes = []string{"use strategy Recreate"}
	if *deploy.Spec.Replicas == 1 {
		finding.fixes = append(finding.fixes, "set maxUnavailable to 1")
	}
	minAvailable, _ := deployment.Adapter{}.Bounds(deploy)
	if deploy.Spec.Strategy.RollingUpdate != nil && minAvailable >= int(*deploy.Spec.Replicas) {
		finding.Notes = []string{noOldPodMayLeave(deploy)}
		return
	}
	// The controller may be about to delete the old pod.
	finding.state = e.stateAfter(since, reactionTime)
	if finding.state != Stuck {
		finding.fixes = nil
	}
}

// deploymentOf returns the Deployment that controls a pod's ReplicaSet, or nil.
func (e *Explainer) deploymentOf(pod *cluster.Pod) *appsv1.Deployment {
	owner := cluster.ControllerOf(pod)
	if !cluster.KindReplicaSet.MatchesOwner(owner) {
		return nil
	}
	rs := e.View.ReplicaSets.Get(pod.GetNamespace(), owner.Name)
	if rs == nil || !cluster.KindDeployment.MatchesOwner(cluster.ControllerOf(rs)) {
		return nil
	}
	return e.View.Deployments.Get(rs.Namespace, cluster.ControllerOf(rs).Name)
}

// lastDetachWait returns the event which says that another node has a pod's volume, unless an attach has succeeded
// since. The attach/detach controller records it only once, so the kubelet's FailedMount events come after it.
func lastDetachWait(events []Event) *Event {
	for _, event := range slices.Backward(events) {
		// Older releases of Kubernetes have the second wording.
		isWait := strings.HasPrefix(event.Message, "Waiting for detach") || strings.HasPrefix(event.Message, "Multi-Attach error")
		switch {
		case isAttachSuccess(event):
			return nil
		case event.Reason == "FailedAttachVolume" && isWait:
			return &event
		}
	}
	return nil
}

func isAttachSuccess(event Event) bool { return event.Reason == "SuccessfulAttachVolume" }

// explainDetachWait explains a volume that is attached to another node, although no pod in the view holds it.
func explainDetachWait(event *Event) *Finding {
	finding := stuck(Volume, "its volume is still attached to another node",
		`find that node with "kubectl get volumeattachments", and if it is off, `+markOutOfService)
	finding.Notes = []string{event.Message, "a node that is not ready loses a volume 6 minutes after its last pod there is gone"}
	return finding
}
