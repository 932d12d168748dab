package apiserver

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/component-helpers/storage/volume"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// admitResourceQuota refuses a pod or a claim that would take its namespace past a ResourceQuota.
func admitResourceQuota(s *Server, object cluster.APIObject) error {
	switch object.(type) {
	case *corev1.Pod, *corev1.PersistentVolumeClaim:
	default:
		return nil
	}
	for _, stored := range s.In(cluster.KindResourceQuota, object.GetNamespace()) {
		quota := stored.(*corev1.ResourceQuota)
		asked := usageOf(quota, object)
		if asked == nil {
			continue
		}
		if pod, isPod := object.(*corev1.Pod); isPod {
			if err := requireResources(quota, pod); err != nil {
				return err
			}
		}
		used := s.quotaUsage(quota)
		var over []corev1.ResourceName
		for _, name := range slices.Sorted(maps.Keys(quota.Spec.Hard)) {
			total, wanted := used[name].DeepCopy(), asked[name]
			if total.Add(wanted); !wanted.IsZero() && total.Cmp(quota.Spec.Hard[name]) > 0 {
				over = append(over, name)
			}
		}
		if len(over) > 0 {
			return fmt.Errorf("exceeded quota: %s, requested: %s, used: %s, limited: %s",
				quota.Name, formatAmounts(asked, over), formatAmounts(used, over), formatAmounts(quota.Spec.Hard, over))
		}
	}
	return nil
}

// requireResources refuses a container that leaves open the CPU or memory which a quota counts.
func requireResources(quota *corev1.ResourceQuota, pod *corev1.Pod) error {
	var missing []string
	for _, name := range slices.Sorted(maps.Keys(quota.Spec.Hard)) {
		plain, isLimit := strings.CutPrefix(strings.TrimPrefix(string(name), "requests."), "limits.")
		var lacking []string
		eachContainer(&pod.Spec, func(c *corev1.Container) {
			given := c.Resources.Requests
			if isLimit {
				given = c.Resources.Limits
			}
			if _, found := given[corev1.ResourceName(plain)]; !found && (plain == "cpu" || plain == "memory") {
				lacking = append(lacking, c.Name)
			}
		})
		if len(lacking) > 0 {
			missing = append(missing, fmt.Sprintf("%s for: %s", name, strings.Join(lacking, ",")))
		}
	}
	if len(missing) == 0 || resourcehelper.IsPodLevelResourcesSet(pod) {
		return nil
	}
	return fmt.Errorf("failed quota: %s: must specify %s", quota.Name, strings.Join(missing, "; "))
}

// usageOf is what an object counts for, under each name that the quota may use. It is nil outside the quota's scopes.
func usageOf(quota *corev1.ResourceQuota, object cluster.APIObject) corev1.ResourceList {
	one := *resource.NewQuantity(1, resource.DecimalSI)
	switch o := object.(type) {
	case *corev1.PersistentVolumeClaim:
		if len(scopesOf(quota)) > 0 {
			return nil
		}
		size, class := *o.Spec.Resources.Requests.Storage(), corev1.ResourceName(volume.GetPersistentVolumeClaimClass(o)+".storageclass.storage.k8s.io/")
		return corev1.ResourceList{
			corev1.ResourcePersistentVolumeClaims: one, "count/persistentvolumeclaims": one, corev1.ResourceRequestsStorage: size,
			class + corev1.ResourcePersistentVolumeClaims: one, class + corev1.ResourceRequestsStorage: size,
		}
	case *corev1.Pod:
		if slices.ContainsFunc(scopesOf(quota), func(scope corev1.ScopedResourceSelectorRequirement) bool { return !inScope(scope, o) }) {
			return nil
		}
		list := corev1.ResourceList{"count/pods": one}
		if cluster.IsFinal(o.Status.Phase) {
			return list
		}
		list[corev1.ResourcePods] = one
		for name, amount := range resourcehelper.PodRequests(o, resourcehelper.PodResourcesOptions{}) {
			list[name], list["requests."+name] = amount, amount
		}
		for name, amount := range resourcehelper.PodLimits(o, resourcehelper.PodResourcesOptions{}) {
			list["limits."+name] = amount
		}
		return list
	}
	return nil
}

func scopesOf(quota *corev1.ResourceQuota) (scopes []corev1.ScopedResourceSelectorRequirement) {
	for _, name := range quota.Spec.Scopes {
		scopes = append(scopes, corev1.ScopedResourceSelectorRequirement{ScopeName: name, Operator: corev1.ScopeSelectorOpExists})
	}
	if quota.Spec.ScopeSelector != nil {
		scopes = append(scopes, quota.Spec.ScopeSelector.MatchExpressions...)
	}
	return scopes
}

func inScope(scope corev1.ScopedResourceSelectorRequirement, pod *corev1.Pod) bool {
	switch name := scope.ScopeName; name {
	case corev1.ResourceQuotaScopeTerminating, corev1.ResourceQuotaScopeNotTerminating:
		return (pod.Spec.ActiveDeadlineSeconds != nil) == (name == corev1.ResourceQuotaScopeTerminating)
	case corev1.ResourceQuotaScopeBestEffort, corev1.ResourceQuotaScopeNotBestEffort:
		requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{ExcludeOverhead: true})
		return (requests.Cpu().IsZero() && requests.Memory().IsZero()) == (name == corev1.ResourceQuotaScopeBestEffort)
	case corev1.ResourceQuotaScopePriorityClass:
		class := pod.Spec.PriorityClassName
		return map[corev1.ScopeSelectorOperator]bool{
			corev1.ScopeSelectorOpExists: class != "", corev1.ScopeSelectorOpDoesNotExist: class == "",
			corev1.ScopeSelectorOpIn: slices.Contains(scope.Values, class), corev1.ScopeSelectorOpNotIn: !slices.Contains(scope.Values, class),
		}[scope.Operator]
	default:
		return false
	}
}

// quotaUsage is counted when it is first needed, and from then on kept by noteUsage.
func (s *Server) quotaUsage(quota *corev1.ResourceQuota) corev1.ResourceList {
	used := s.usageByQuota[cluster.RefOf(quota)]
	if used == nil {
		used = corev1.ResourceList{}
		for _, object := range slices.Concat(s.In(cluster.KindPod, quota.Namespace), s.In(cluster.KindClaim, quota.Namespace)) {
			accumulate(used, usageOf(quota, object), (*resource.Quantity).Add)
		}
		s.usageByQuota[cluster.RefOf(quota)] = used
	}
	return used
}

func accumulate(total, amounts corev1.ResourceList, operation func(*resource.Quantity, resource.Quantity)) {
	for name, amount := range amounts {
		sum := total[name]
		operation(&sum, amount)
		total[name] = sum
	}
}

// updateQuotaUsage takes a nil current for an object that has gone.
func (s *Server) updateQuotaUsage(ref cluster.Ref, old, current cluster.APIObject) {
	if ref.Kind == cluster.KindResourceQuota {
		delete(s.usageByQuota, ref)
	}
	if ref.Kind != cluster.KindPod && ref.Kind != cluster.KindClaim {
		return
	}
	for _, quota := range s.objects[cluster.KindResourceQuota][ref.Namespace] {
		if used := s.usageByQuota[cluster.RefOf(quota)]; used != nil {
			accumulate(used, usageOf(quota.(*corev1.ResourceQuota), old), (*resource.Quantity).Sub)
			accumulate(used, usageOf(quota.(*corev1.ResourceQuota), current), (*resource.Quantity).Add)
		}
	}
}

func formatAmounts(list corev1.ResourceList, names []corev1.ResourceName) string {
	parts := make([]string, len(names))
	for i, name := range names {
		parts[i] = fmt.Sprintf("%s=%s", name, new(list[name]))
	}
	return strings.Join(parts, ",")
}
