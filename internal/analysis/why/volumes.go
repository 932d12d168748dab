package why

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/storage/volume"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// claims explains the first of a pod's claims that keeps it off every node, or returns nil.
func (e *Explainer) claims(pod *cluster.Pod) *Finding {
	for i := range pod.Spec().Volumes {
		source := &pod.Spec().Volumes[i]
		name := cluster.ClaimName(source)
		switch claim := e.View.Claims.Get(pod.GetNamespace(), name); {
		case name == "", claim == nil && source.Ephemeral != nil:
		case claim == nil:
			return stuck(Volume, "its claim "+name+" does not exist", "create that claim")
		case claim.DeletionTimestamp != nil:
			return stuck(Volume, "its claim "+name+" is being deleted", "create that claim anew once it is gone")
		case !cluster.IsBound(claim):
			if f := e.unbound(claim); f != nil {
				return f
			}
		}
	}
	return nil
}

// unbound returns nil for a claim that waits for its pod to be given a node.
func (e *Explainer) unbound(claim *corev1.PersistentVolumeClaim) *Finding {
	subject, className := "its claim "+claim.Name+" has no volume", volume.GetPersistentVolumeClaimClass(claim)
	class := e.View.StorageClasses.Get("", className)
	var f *Finding
	switch {
	case claim.Spec.VolumeName != "":
		f = stuck(Volume, subject+": it names "+claim.Spec.VolumeName+", which is missing, taken or unfit", "provide that PersistentVolume")
	case className == "":
		f = stuck(Volume, subject+": it has no StorageClass, and no PersistentVolume fits it", "mark a StorageClass as the default", "create a PersistentVolume for it")
	case class == nil:
		return stuck(Volume, fmt.Sprintf("%s: there is no StorageClass %q", subject, className), "create that StorageClass", "create the claim anew with another")
	case cluster.WaitsForConsumer(class) && claim.Annotations[volume.AnnSelectedNode] == "":
		return nil
	default:
		f = stuck(Volume, fmt.Sprintf("%s: the provisioner %s has not made one", subject, class.Provisioner), "check that provisioner")
	}
	if refusal := e.lastEvent(claim, "ProvisioningFailed"); refusal != nil {
		f.Notes = []string{refusal.Message}
	} else if class != nil && e.recent(e.lastChange(claim)) {
		f.state, f.mends = Progressing, nil
	}
	return f
}

func (e *Explainer) farFromVolume(pod *cluster.Pod, c crowd) *Finding {
	for i := range pod.Spec().Volumes {
		claim := e.View.Claims.Get(pod.GetNamespace(), cluster.ClaimName(&pod.Spec().Volumes[i]))
		if claim == nil {
			continue
		}
		pv := e.View.Volumes.Get("", claim.Spec.VolumeName)
		if pv == nil || volume.CheckNodeAffinity(pv, c.nodes[0].Object.Labels) == nil {
			continue
		}
		place := describeNodeSelector(pv.Spec.NodeAffinity.Required)
		return stuck(Volume, fmt.Sprintf("%s out of reach of the volume of its claim %s, which needs %s", c.say("is", "are"), claim.Name, place), addNode+" with "+place)
	}
	return stuck(Volume, c.say("has", "have")+" no volume for its claims: "+strings.TrimPrefix(c.reason, "node(s) "), "provide a PersistentVolume or storage capacity there")
}
