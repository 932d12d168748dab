package apiserver

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/component-helpers/storage/volume"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// QuotaStatus returns the status that stock's resource quota controller would give a stored quota, counting
// pods and claims only. The server does not write this status, because admission counts the usage itself.
func (s *Server) QuotaStatus(quota *corev1.ResourceQuota) corev1.ResourceQuotaStatus {
	usage := s.quotaUsage(quota)
	used := corev1.ResourceList{}
	for name := range quota.Spec.Hard {
		used[name] = usage[name].DeepCopy()
	}
	return corev1.ResourceQuotaStatus{Hard: quota.Spec.Hard.DeepCopy(), Used: used}
}

// quotaUsage returns the total usage of the pods and claims that a quota covers. It is summed when it is first
// needed, and updateQuotaUsage keeps it current from then on.
func (s *Server) quotaUsage(quota *corev1.ResourceQuota) corev1.ResourceList {
	ref := cluster.RefOf(quota)
	if used := s.usageByQuota[ref]; used != nil {
		return used
	}
	used := corev1.ResourceList{}
	for _, object := range slices.Concat(s.listIn(cluster.KindPod, quota.Namespace), s.listIn(cluster.KindClaim, quota.Namespace)) {
		accumulate(used, usageOf(quota, object), (*resource.Quantity).Add)
	}
	s.usageByQuota[ref] = used
	return used
}

// updateQuotaUsage updates the cached usage after a change to any object. old is nil for a create, and current
// is nil if the object was removed.
func (s *Server) updateQuotaUsage(ref cluster.Ref, old, current cluster.APIObject) {
	if ref.Kind == cluster.KindResourceQuota {
		delete(s.usageByQuota, ref)
	}
	if ref.Kind != cluster.KindPod && ref.Kind != cluster.KindClaim {
		return
	}
	for _, stored := range s.objects[cluster.KindResourceQuota][ref.Namespace] {
		quota := stored.(*corev1.ResourceQuota)
		if used := s.usageByQuota[cluster.RefOf(quota)]; used != nil {
			accumulate(used, usageOf(quota, old), (*resource.Quantity).Sub)
			accumulate(used, usageOf(quota, current), (*resource.Quantity).Add)
		}
	}
}

// accumulate adds the amounts to total or subtracts them from it, according to the operation.
func accumulate(total, amounts corev1.ResourceList, operation func(*resource.Quantity, resource.Quantity)) {
	for name, amount := range amounts {
		sum := total[name]
		operation(&sum, amount)
		total[name] = sum
	}
}

// usageOf returns what an object uses, under every key that spec.hard may have for it. It returns nil if the
// object is nil or is outside the quota's scopes.
func usageOf(quota *corev1.ResourceQuota, object cluster.APIObject) corev1.ResourceList {
	switch object := object.(type) {
	case *corev1.PersistentVolumeClaim:
		// Only the scopes for pods are modelled, and a claim is outside all of them.
		if len(scopesOf(quota)) > 0 {
			return nil
		}
		return claimUsage(object)
	case *corev1.Pod:
		for _, scope := range scopesOf(quota) {
			if !inScope(scope, object) {
				return nil
			}
		}
		return podUsage(object)
	default:
		return nil
	}
}

func claimUsage(claim *corev1.PersistentVolumeClaim) corev1.ResourceList {
	one := *resource.NewQuantity(1, resource.DecimalSI)
	size := *claim.Spec.Resources.Requests.Storage()
	classPrefix := corev1.ResourceName(volume.GetPersistentVolumeClaimClass(claim) + ".storageclass.storage.k8s.io/")
	return corev1.ResourceList{
		"count/persistentvolumeclaims":                      one,
		corev1.ResourcePersistentVolumeClaims:               one,
		classPrefix + corev1.ResourcePersistentVolumeClaims: one,
		corev1.ResourceRequestsStorage:                      size,
		classPrefix + corev1.ResourceRequestsStorage:        size,
	}
}

// podUsage returns what a pod uses. A pod that has succeeded or failed counts only toward count/pods.
func podUsage(pod *corev1.Pod) corev1.ResourceList {
	one := *resource.NewQuantity(1, resource.DecimalSI)
	usage := corev1.ResourceList{"count/pods": one}
	if cluster.IsFinal(pod.Status.Phase) {
		return usage
	}
	usage[corev1.ResourcePods] = one
	for name, amount := range resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}) {
		usage["requests."+name] = amount
		if canOvercommit(name) || strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix) {
			usage[name] = amount
		}
	}
	for name, amount := range resourcehelper.PodLimits(pod, resourcehelper.PodResourcesOptions{}) {
		if canOvercommit(name) {
			usage["limits."+name] = amount
		}
	}
	return usage
}

// canOvercommit reports whether a resource's limit may exceed its request. A quota counts the limits of these
// resources only, and ignores a key such as "limits.nvidia.com/gpu".
func canOvercommit(name corev1.ResourceName) bool {
	return name == corev1.ResourceCPU || name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage
}

// scopesOf returns spec.scopes and spec.scopeSelector as one list of requirements, all of which must be met.
func scopesOf(quota *corev1.ResourceQuota) []corev1.ScopedResourceSelectorRequirement {
	var scopes []corev1.ScopedResourceSelectorRequirement
	for _, name := range quota.Spec.Scopes {
		scopes = append(scopes, corev1.ScopedResourceSelectorRequirement{ScopeName: name, Operator: corev1.ScopeSelectorOpExists})
	}
	if quota.Spec.ScopeSelector != nil {
		scopes = append(scopes, quota.Spec.ScopeSelector.MatchExpressions...)
	}
	return scopes
}

// inScope reports whether a pod meets one requirement. No pod meets a scope that is not modelled, such as
// CrossNamespacePodAffinity.
func inScope(scope corev1.ScopedResourceSelectorRequirement, pod *corev1.Pod) bool {
	switch scope.ScopeName {
	case corev1.ResourceQuotaScopeTerminating:
		return pod.Spec.ActiveDeadlineSeconds != nil
	case corev1.ResourceQuotaScopeNotTerminating:
		return pod.Spec.ActiveDeadlineSeconds == nil
	case corev1.ResourceQuotaScopeBestEffort:
		return isBestEffort(pod)
	case corev1.ResourceQuotaScopeNotBestEffort:
		return !isBestEffort(pod)
	case corev1.ResourceQuotaScopePriorityClass:
		return matchesPriorityClass(scope, pod.Spec.PriorityClassName)
	default:
		return false
	}
}

// isBestEffort reports whether a pod has the BestEffort QoS class. It reads only the requests, because
// defaulting has copied each limit to a missing request.
func isBestEffort(pod *corev1.Pod) bool {
	requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{ExcludeOverhead: true})
	return requests.Cpu().IsZero() && requests.Memory().IsZero()
}

func matchesPriorityClass(scope corev1.ScopedResourceSelectorRequirement, class string) bool {
	switch scope.Operator {
	case corev1.ScopeSelectorOpExists:
		return class != ""
	case corev1.ScopeSelectorOpDoesNotExist:
		return class == ""
	case corev1.ScopeSelectorOpIn:
		return slices.Contains(scope.Values, class)
	case corev1.ScopeSelectorOpNotIn:
		return !slices.Contains(scope.Values, class)
	default:
		return false
	}
}
