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

// This file creates claims from volumeClaimTemplates, and implements persistentVolumeClaimRetentionPolicy.
//
// The controller never deletes a claim. It sets the claim's owner reference, and the garbage collector deletes
// the claim along with that owner. For whenDeleted: Delete, the owner is the StatefulSet. For whenScaled:
// Delete, the owner is the pod, from the moment that a scale-down deletes it.

func (r *reconciler) claimName(templateName string, ordinal int) string {
	return templateName + "-" + r.podName(ordinal)
}

func (r *reconciler) deletesClaimsWhenScaled() bool {
	policy := r.Spec.PersistentVolumeClaimRetentionPolicy
	return policy != nil && policy.WhenScaled == appsv1.DeletePersistentVolumeClaimRetentionPolicyType
}

// defaultClaimOwner returns the owner of every claim that a scale-down is not deleting. That is the StatefulSet
// if whenDeleted is Delete, and nil if it is Retain.
func (r *reconciler) defaultClaimOwner() *metav1.OwnerReference {
	policy := r.Spec.PersistentVolumeClaimRetentionPolicy
	if policy == nil || policy.WhenDeleted != appsv1.DeletePersistentVolumeClaimRetentionPolicyType {
		return nil
	}
	return new(workload.ControllerRef(r.StatefulSet))
}

// missingClaims returns the creates for the claims that an ordinal lacks. It also returns a
// ClaimStale reason if one of the existing claims is being deleted, or is still owned by the
// ordinal's previous pod. No pod may be created then.
//
// That prevents a race. A scale-down deletes a pod that owns its claims, and a scale-up follows
// before the garbage collector has acted. A new pod would start on the old claim, and the garbage
// collector would then delete that claim.
func (r *reconciler) missingClaims(ordinal int) (creates []effect.Write, blocker effect.Reason) {
	isPreviousPod := func(owner metav1.OwnerReference) bool {
		return cluster.KindPod.MatchesOwner(&owner) && owner.Name == r.podName(ordinal)
	}
	for i := range r.Spec.VolumeClaimTemplates {
		template := &r.Spec.VolumeClaimTemplates[i]
		claim := r.view.Claims.Get(r.Namespace, r.claimName(template.Name, ordinal))
		switch {
		case claim == nil:
			creates = append(creates, r.createClaim(template, ordinal))
		case claim.DeletionTimestamp != nil || slices.ContainsFunc(claim.OwnerReferences, isPreviousPod):
			blocker = effect.Reason{Code: effect.ClaimStale, On: cluster.RefOf(claim)}
		}
	}
	return creates, blocker
}

func (r *reconciler) createClaim(template *corev1.PersistentVolumeClaim, ordinal int) effect.Write {
	claim := template.DeepCopy()
	claim.Name = r.claimName(template.Name, ordinal)
	claim.Namespace = r.Namespace
	claim.Status = corev1.PersistentVolumeClaimStatus{}
	claim.Labels = map[string]string{}
	maps.Copy(claim.Labels, template.Labels)
	maps.Copy(claim.Labels, r.Spec.Selector.MatchLabels)
	owner := r.defaultClaimOwner()
	if owner != nil && cluster.ControllerOf(claim) == nil {
		claim.OwnerReferences = append(claim.OwnerReferences, *owner)
	}

	podName := r.podName(ordinal)
	success := fmt.Sprintf("Create Claim %s Pod %s in StatefulSet %s success", claim.Name, podName, r.Name)
	failure := fmt.Sprintf("Create Claim %s for Pod %s in StatefulSet %s failed error: ", claim.Name, podName, r.Name)
	return effect.Create(claim).WithEvents(
		effect.Normal(r.StatefulSet, "SuccessfulCreate", success),
		effect.Warning(r.StatefulSet, "FailedCreate", failure))
}

// transferClaimsToPod returns the writes that make a pod the owner of its claims. It returns none unless the
// pod is condemned and whenScaled is Delete.
func (r *reconciler) transferClaimsToPod(d *effect.Decision, pod ordinalPod) []effect.Write {
	if r.inRange(pod.ordinal) || !r.deletesClaimsWhenScaled() {
		return nil
	}
	return r.setClaimOwners(d, pod, &metav1.OwnerReference{
		APIVersion:         "v1",
		Kind:               cluster.KindPod.String(),
		Name:               pod.Name,
		UID:                pod.UID,
		Controller:         new(true),
		BlockOwnerDeletion: new(true),
	})
}

// setClaimOwners returns the writes that give a pod's claims the wanted owner, in place of any reference to the
// StatefulSet or the pod. A nil owner only removes those references. A claim that has some other controller
// gets no new owner, and a ConflictingController event is added to the decision instead.
func (r *reconciler) setClaimOwners(d *effect.Decision, pod ordinalPod, wanted *metav1.OwnerReference) []effect.Write {
	isSetOrPod := func(owner metav1.OwnerReference) bool { return owner.UID == r.UID || owner.UID == pod.UID }
	var writes []effect.Write
	for i := range r.Spec.VolumeClaimTemplates {
		claim := r.view.Claims.Get(r.Namespace, r.claimName(r.Spec.VolumeClaimTemplates[i].Name, pod.ordinal))
		if claim == nil {
			continue
		}
		owner := wanted
		existing := cluster.ControllerOf(claim)
		if wanted != nil && existing != nil && !isSetOrPod(*existing) {
			owner = nil
			message := fmt.Sprintf("PersistentVolumeClaim %s is controlled by %s %s, so the retention policy does not apply to it",
				claim.Name, existing.Kind, existing.Name)
			d.Events = append(d.Events, effect.Warning(r.StatefulSet, "ConflictingController", message))
		}
		writes = append(writes, replaceOwner(claim, isSetOrPod, owner)...)
	}
	return writes
}

// releaseUnusedClaims returns the writes that remove the StatefulSet's owner reference from claims
// without a pod, once whenDeleted is Retain. Earlier scale-downs leave such claims, and
// setClaimOwners finds claims only through their pods.
func (r *reconciler) releaseUnusedClaims() []effect.Write {
	if r.defaultClaimOwner() != nil {
		return nil
	}
	isSet := func(owner metav1.OwnerReference) bool { return owner.UID == r.UID }
	var writes []effect.Write
	for _, claim := range slices.SortedFunc(slices.Values(r.view.Claims.ControlledBy(r.StatefulSet)), cluster.ByName) {
		_, ordinal, _ := splitOrdinal(claim.Name)
		fromTemplate := slices.ContainsFunc(r.Spec.VolumeClaimTemplates, func(template corev1.PersistentVolumeClaim) bool {
			return r.claimName(template.Name, ordinal) == claim.Name
		})
		if fromTemplate && r.view.Pods.Get(r.Namespace, r.podName(ordinal)) == nil {
			writes = append(writes, replaceOwner(claim, isSet, nil)...)
		}
	}
	return writes
}

// replaceOwner returns the write that replaces a claim's managed owner references with the wanted one, which
// may be nil. Other references are kept. It returns nothing if the claim is already correct.
func replaceOwner(
	claim *corev1.PersistentVolumeClaim, isManaged func(metav1.OwnerReference) bool, wanted *metav1.OwnerReference,
) []effect.Write {
	var owners []metav1.OwnerReference
	lacksWanted := wanted != nil
	hasUnwanted := false
	for _, owner := range claim.OwnerReferences {
		switch {
		case !isManaged(owner):
			owners = append(owners, owner)
		case wanted != nil && owner.UID == wanted.UID && ptr.Deref(owner.Controller, false):
			lacksWanted = false
		default:
			hasUnwanted = true
		}
	}
	if !lacksWanted && !hasUnwanted {
		return nil
	}
	if wanted != nil {
		owners = append(owners, *wanted)
	}
	// The write replaces the whole list. Without the precondition, it would drop a reference that someone else
	// added after the view's copy of the claim was made.
	return []effect.Write{effect.SetFields(claim, effect.OwnerReferences.To(owners)).IfUnchanged()}
}
