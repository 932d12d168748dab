package memapi

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/muster-k8s/muster/internal/cluster"
)

// checkQuota refuses a pod that would take its namespace past a ResourceQuota.
// Quotas with scopes are not modelled.
func (s *Server) checkQuota(pod *corev1.Pod) error {
	for _, object := range s.List(cluster.KindResourceQuota) {
		quota := object.(*corev1.ResourceQuota)
		if quota.Namespace != pod.Namespace || len(quota.Spec.Scopes) > 0 || quota.Spec.ScopeSelector != nil {
			continue
		}
		asked, used := usage(pod), s.namespaceUsage(pod.Namespace)
		var over []corev1.ResourceName
		for _, name := range slices.Sorted(maps.Keys(quota.Spec.Hard)) {
			total, wanted := used[name].DeepCopy(), asked[name]
			if total.Add(wanted); !wanted.IsZero() && total.Cmp(quota.Spec.Hard[name]) > 0 {
				over = append(over, name)
			}
		}
		if len(over) > 0 {
			return fmt.Errorf("exceeded quota: %s, requested: %s, used: %s, limited: %s",
				quota.Name, amounts(asked, over), amounts(used, over), amounts(quota.Spec.Hard, over))
		}
	}
	return nil
}

// usage is what a pod counts for, under each name that a quota may use.
func usage(pod *corev1.Pod) corev1.ResourceList {
	list := corev1.ResourceList{corev1.ResourcePods: *resource.NewQuantity(1, resource.DecimalSI)}
	for name, amount := range resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}) {
		list[name], list["requests."+name] = amount, amount
	}
	for name, amount := range resourcehelper.PodLimits(pod, resourcehelper.PodResourcesOptions{}) {
		list["limits."+name] = amount
	}
	return list
}

func (s *Server) namespaceUsage(namespace string) corev1.ResourceList {
	used := corev1.ResourceList{}
	for _, object := range s.List(cluster.KindPod) {
		pod := object.(*corev1.Pod)
		if pod.Namespace != namespace || finished(pod) {
			continue
		}
		for name, amount := range usage(pod) {
			total := used[name]
			total.Add(amount)
			used[name] = total
		}
	}
	return used
}

func amounts(list corev1.ResourceList, names []corev1.ResourceName) string {
	parts := make([]string, len(names))
	for i, name := range names {
		parts[i] = fmt.Sprintf("%s=%s", name, new(list[name]))
	}
	return strings.Join(parts, ",")
}
