package statefulset

import (
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// The set never deletes a claim itself. It gives the claim an owner, the set or a pod
// that is scaled away, and the garbage collector does the rest.

func (s *reconciler) claimName(template string, ordinal int) string {
	return template + "-" + s.podName(ordinal)
}

func (s *reconciler) deletesClaimsWhenScaled() bool {
	policy := s.Spec.PersistentVolumeClaimRetentionPolicy
	return policy != nil && policy.WhenScaled == appsv1.DeletePersistentVolumeClaimRetentionPolicyType
}

// defaultClaimOwner returns the owner of the claims that are in use, or nil if they outlive the set.
func (s *reconciler) defaultClaimOwner() *metav1.OwnerReference {
	if policy := s.Spec.PersistentVolumeClaimRetentionPolicy; policy != nil && policy.WhenDeleted == appsv1.DeletePersistentVolumeClaimRetentionPolicyType {
		return new(workload.ControllerRef(s.StatefulSet))
	}
	return nil
}

// missingClaims returns the creates of an ordinal's missing claims, and what keeps a new pod
// from using the others: a claim that is being deleted, or is about to be with its last pod.
func (s *reconciler) missingClaims(ordinal int) (creates []effect.Write, obstacle effect.Reason) {
	ofLastPod := func(owner metav1.OwnerReference) bool {
		return cluster.KindPod.MatchesOwner(&owner) && owner.Name == s.podName(ordinal)
	}
	for i := range s.Spec.VolumeClaimTemplates {
		template := &s.Spec.VolumeClaimTemplates[i]
		switch claim := s.view.Claims.Get(s.Namespace, s.claimName(template.Name, ordinal)); {
		case claim == nil:
			creates = append(creates, s.createClaim(template, ordinal))
		case claim.DeletionTimestamp != nil || slices.ContainsFunc(claim.OwnerReferences, ofLastPod):
			obstacle = effect.Reason{Code: effect.ClaimStale, On: cluster.RefOf(claim)}
		}
	}
	return creates, obstacle
}

func (s *reconciler) createClaim(template *corev1.PersistentVolumeClaim, ordinal int) effect.Write {
	claim := template.DeepCopy()
	claim.Name, claim.Namespace, claim.Status = s.claimName(template.Name, ordinal), s.Namespace, corev1.PersistentVolumeClaimStatus{}
	claim.Labels = map[string]string{}
	maps.Copy(claim.Labels, template.Labels)
	maps.Copy(claim.Labels, s.Spec.Selector.MatchLabels)
	if keeper := s.defaultClaimOwner(); keeper != nil && cluster.ControllerOf(claim) == nil {
		claim.OwnerReferences = append(claim.OwnerReferences, *keeper)
	}
	const subject = "Create Claim %s%s Pod %s in StatefulSet %s "
	return effect.Create(claim).WithEvents(
		effect.Normal(s.StatefulSet, "SuccessfulCreate", fmt.Sprintf(subject+"success", claim.Name, "", s.podName(ordinal), s.Name)),
		effect.Warning(s.StatefulSet, "FailedCreate", fmt.Sprintf(subject+"failed error: ", claim.Name, " for", s.podName(ordinal), s.Name)))
}

// transferClaimsToPod makes a pod that is scaled away the owner of its claims, if the policy says so.
func (s *reconciler) transferClaimsToPod(d *effect.Decision, pod ordinalPod) []effect.Write {
	if s.inRange(pod.ordinal) || !s.deletesClaimsWhenScaled() {
		return nil
	}
	return s.setClaimOwners(d, pod, &metav1.OwnerReference{
		APIVersion: "v1", Kind: cluster.KindPod.String(), Name: pod.Name, UID: pod.UID, Controller: new(true), BlockOwnerDeletion: new(true),
	})
}

// setClaimOwners gives a pod's claims the wanted owner, or none, in place of the set and the pod.
func (s *reconciler) setClaimOwners(d *effect.Decision, pod ordinalPod, wanted *metav1.OwnerReference) []effect.Write {
	var writes []effect.Write
	for i := range s.Spec.VolumeClaimTemplates {
		claim := s.view.Claims.Get(s.Namespace, s.claimName(s.Spec.VolumeClaimTemplates[i].Name, pod.ordinal))
		if claim == nil {
			continue
		}
		ours := func(owner metav1.OwnerReference) bool { return owner.UID == s.UID || owner.UID == pod.UID }
		owner := wanted
		if rival := cluster.ControllerOf(claim); owner != nil && rival != nil && !ours(*rival) {
			owner = nil
			d.Events = append(d.Events, effect.Warning(s.StatefulSet, "ConflictingController",
				fmt.Sprintf("PersistentVolumeClaim %s is controlled by %s %s, so the retention policy does not apply to it", claim.Name, rival.Kind, rival.Name)))
		}
		writes = append(writes, replaceOwner(claim, ours, owner)...)
	}
	return writes
}

// releaseUnusedClaims lets go of the claims left by earlier scale-downs, once the policy says
// that they outlive the set. They have no pod through which they would be found.
func (s *reconciler) releaseUnusedClaims() []effect.Write {
	if s.defaultClaimOwner() != nil {
		return nil
	}
	var writes []effect.Write
	for _, claim := range slices.SortedFunc(slices.Values(s.view.Claims.ControlledBy(s.StatefulSet)), cluster.ByName) {
		_, ordinal, _ := splitOrdinal(claim.Name)
		fromTemplate := slices.ContainsFunc(s.Spec.VolumeClaimTemplates, func(t corev1.PersistentVolumeClaim) bool {
			return s.claimName(t.Name, ordinal) == claim.Name
		})
		if fromTemplate && s.view.Pods.Get(s.Namespace, s.podName(ordinal)) == nil {
			writes = append(writes, replaceOwner(claim, func(owner metav1.OwnerReference) bool { return owner.UID == s.UID }, nil)...)
		}
	}
	return writes
}

// replaceOwner returns the one write, if any, that replaces our references with the wanted one.
func replaceOwner(claim *corev1.PersistentVolumeClaim, ours func(metav1.OwnerReference) bool, wanted *metav1.OwnerReference) []effect.Write {
	var owners []metav1.OwnerReference
	upToDate := wanted == nil
	stale := false
	for _, owner := range claim.OwnerReferences {
		switch {
		case !ours(owner):
			owners = append(owners, owner)
		case wanted != nil && owner.UID == wanted.UID && ptr.Deref(owner.Controller, false):
			upToDate = true
		default:
			stale = true
		}
	}
	if upToDate && !stale {
		return nil
	}
	if wanted != nil {
		owners = append(owners, *wanted)
	}
	return []effect.Write{effect.SetFields(claim, effect.OwnerReferences.To(owners)).IfUnchanged()}
}
