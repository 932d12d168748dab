package why

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/storage/volume"

	"github.com/muster-k8s/muster/internal/controller/scheduling"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// explainClaims explains the first PersistentVolumeClaim that keeps a pod off every node, or returns nil. It reads
// the claims itself, because the filters pass a claim whose provisioner has been given a node and is failing.
func (e *Explainer) explainClaims(pod *cluster.Pod) *Finding {
	for i := range pod.Spec().Volumes {
		if finding := e.explainClaimOf(pod, &pod.Spec().Volumes[i]); finding != nil {
			return finding
		}
	}
	return nil
}

// explainClaimOf returns nil if one of a pod's volumes has no claim, or if nothing is wrong with the claim.
func (e *Explainer) explainClaimOf(pod *cluster.Pod, podVolume *corev1.Volume) *Finding {
	name := cluster.ClaimName(podVolume)
	if name == "" {
		return nil
	}
	claim := e.View.Claims.Get(pod.GetNamespace(), name)
	switch {
	case claim == nil && podVolume.Ephemeral != nil:
		return nil // The ephemeral volume controller creates this claim, so the user must not be told to.
	case claim == nil:
		return stuck(Volume, "its claim "+name+" does not exist", "create that claim")
	case claim.DeletionTimestamp != nil:
		return stuck(Volume, "its claim "+name+" is being deleted", "create that claim anew once it is gone")
	case !cluster.IsBound(claim):
		return e.explainUnboundClaim(claim)
	default:
		return nil
	}
}

// explainUnboundClaim returns nil for a WaitForFirstConsumer claim whose pod has not been given a node.
func (e *Explainer) explainUnboundClaim(claim *corev1.PersistentVolumeClaim) *Finding {
	because := func(reason string, fixes ...string) *Finding {
		return stuck(Volume, "its claim "+claim.Name+" has no volume: "+reason, fixes...)
	}
	className := volume.GetPersistentVolumeClaimClass(claim)
	class := e.View.StorageClasses.Get("", className)
	var finding *Finding
	switch {
	case claim.Spec.VolumeName != "":
		finding = because("it names "+claim.Spec.VolumeName+", which is missing, taken or unfit", "provide that PersistentVolume")
	case className == "":
		finding = because("it has no StorageClass, and no PersistentVolume fits it",
			"mark a StorageClass as the default", "create a PersistentVolume for it")
	case class == nil:
		return because(fmt.Sprintf("there is no StorageClass %q", className),
			"create that StorageClass", "create the claim anew with another")
	case cluster.WaitsForConsumer(class) && claim.Annotations[volume.AnnSelectedNode] == "":
		return nil
	default:
		finding = because("the provisioner "+class.Provisioner+" has not made one", "check that provisioner")
	}
	events, eventsRead := e.events(claim)
	if failure := lastWarningIn(events, "ProvisioningFailed"); failure != nil {
		finding.Notes = []string{failure.Message}
		return finding
	}
	if class == nil {
		return finding
	}
	state := e.stateSinceLastChange(claim)
	if state == Progressing && !eventsRead {
		state = Undetermined
	}
	if state != Stuck {
		// The volume may still be on its way.
		return &Finding{Code: Volume, Text: finding.Text, state: state}
	}
	return finding
}

func describeVolumeConflict(group rejectedNodes) *Finding {
	cause := group.nodes[0].Cause
	if conflict, ok := cause.(scheduling.VolumeNodeAffinityConflict); ok {
		required := formatNodeSelector(conflict.Required)
		message := fmt.Sprintf("%s out of reach of the volume of its claim %s, which needs %s",
			group.subjectOf("is", "are"), conflict.Claim, required)
		return stuck(Volume, message, addNode+" with "+required)
	}
	message := group.subjectOf("has", "have") + " no volume for its claims: " + cause.(scheduling.VolumeUnavailable).Problem
	return stuck(Volume, message, "provide a PersistentVolume or storage capacity there")
}
