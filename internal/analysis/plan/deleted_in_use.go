package plan

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/text"
	"github.com/muster-k8s/muster/internal/driver/sim/apiserver"
)

// warnDeletedInUse warns of the deleted objects without which a remaining workload cannot start a pod. The pods that
// run are not affected, so the simulation may show nothing.
func (c *change) warnDeletedInUse(b *Baseline) {
	if len(c.deleted) == 0 {
		return
	}
	remaining := map[cluster.Ref]cluster.APIObject{}
	for _, kind := range workloadKinds {
		for _, object := range b.start.Of(kind) {
			if ref := cluster.RefOf(object); !c.deleted[ref] && ownerKind(object) != cluster.KindDeployment {
				remaining[ref] = object
			}
		}
	}
	for _, e := range c.edits {
		remaining[cluster.RefOf(e.APIObject)] = e.APIObject
	}
	users := map[cluster.Ref][]string{}
	for _, ref := range slices.SortedFunc(maps.Keys(remaining), compareRefs) {
		if registry.AdapterFor(ref.Kind) == nil {
			continue
		}
		for _, needed := range objectsNeededBy(ref.Namespace, registry.SpecOf(remaining[ref]).Template) {
			if c.deleted[needed] && remaining[needed] == nil {
				users[needed] = append(users[needed], ref.RelativeTo(b.namespace))
			}
		}
	}
	c.warnClaimsOfStatefulSets(b, remaining)
	for _, ref := range slices.SortedFunc(maps.Keys(users), compareRefs) {
		c.warn(DeletedInUse, "%s is deleted, so %s can start no more pods", ref.RelativeTo(b.namespace), text.List(users[ref]))
	}
}

// warnClaimsOfStatefulSets warns of the deleted claims that the pod of a remaining StatefulSet has from a claim template.
func (c *change) warnClaimsOfStatefulSets(b *Baseline, remaining map[cluster.Ref]cluster.APIObject) {
	for _, object := range b.start.Of(cluster.KindPod) {
		pod := object.(*corev1.Pod)
		if ownerKind(pod) != cluster.KindStatefulSet || !isActive(pod) {
			continue
		}
		set := cluster.Ref{Kind: cluster.KindStatefulSet, Namespace: pod.Namespace, Name: cluster.ControllerOf(pod).Name}
		for _, ref := range objectsNeededBy(pod.Namespace, podTemplateOf(pod)) {
			if ref.Kind == cluster.KindClaim && c.deleted[ref] && remaining[set] != nil && strings.HasSuffix(ref.Name, pod.Name) {
				const format = "%s is deleted while %s uses it, so the next pod gets an empty volume"
				c.warnAbout(ref.RelativeTo(b.namespace), DeletedInUse, format, set.RelativeTo(b.namespace))
			}
		}
	}
}

// objectsNeededBy takes a template that may be nil. Some of the results may have no name.
func objectsNeededBy(namespace string, template *corev1.PodTemplateSpec) []cluster.Ref {
	if template == nil {
		return nil
	}
	pod := &template.Spec
	refs := []cluster.Ref{
		{Kind: cluster.KindPriorityClass, Name: pod.PriorityClassName},
		{Kind: cluster.KindRuntimeClass, Name: ptr.Deref(pod.RuntimeClassName, "")},
	}
	if pod.ServiceAccountName != apiserver.DefaultServiceAccount {
		refs = append(refs, cluster.Ref{Kind: cluster.KindServiceAccount, Namespace: namespace, Name: pod.ServiceAccountName})
	}
	for _, volume := range pod.Volumes {
		if claim := volume.PersistentVolumeClaim; claim != nil {
			refs = append(refs, cluster.Ref{Kind: cluster.KindClaim, Namespace: namespace, Name: claim.ClaimName})
		}
	}
	return refs
}
