package cluster

import (
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/component-helpers/storage/ephemeral"
)

// trim fills draft with what a shape keeps of the pod. A field that a scheduler plugin reads must be listed here, and
// in sharesTrimmedFields.
func trim(draft, pod *corev1.Pod) (pinnedTo string) {
	from := &pod.Spec
	affinity, pinnedTo := unpin(from.Affinity)
	draft.ObjectMeta = metav1.ObjectMeta{Namespace: pod.Namespace, Labels: pod.Labels, OwnerReferences: pod.OwnerReferences}
	draft.Spec = corev1.PodSpec{
		InitContainers:            trimContainers(draft.Spec.InitContainers[:0], from.InitContainers),
		Containers:                trimContainers(draft.Spec.Containers[:0], from.Containers),
		Volumes:                   trimVolumes(draft.Spec.Volumes[:0], pod),
		Affinity:                  affinity,
		HostNetwork:               from.HostNetwork,
		HostUsers:                 from.HostUsers,
		NodeSelector:              from.NodeSelector,
		Overhead:                  from.Overhead,
		PreemptionPolicy:          from.PreemptionPolicy,
		Priority:                  from.Priority,
		ResourceClaims:            from.ResourceClaims,
		Resources:                 from.Resources,
		RestartPolicy:             from.RestartPolicy,
		SchedulerName:             from.SchedulerName,
		SchedulingGates:           from.SchedulingGates,
		SchedulingGroup:           from.SchedulingGroup,
		Tolerations:               from.Tolerations,
		TopologySpreadConstraints: from.TopologySpreadConstraints,
	}
	draft.Status = resizeStatus(pod)
	return pinnedTo
}

// sharesTrimmedFields reports whether two pods are sure to be equal in what trim takes from their metadata and their
// spec, apart from the labels. It is quick, because it compares addresses where it can.
func sharesTrimmedFields(podA, podB *corev1.Pod) bool {
	a, b := &podA.Spec, &podB.Spec
	return podA.Namespace == podB.Namespace && isSameSlice(podA.OwnerReferences, podB.OwnerReferences) &&
		isSameSlice(a.InitContainers, b.InitContainers) && isSameSlice(a.Containers, b.Containers) &&
		isSameSlice(a.Volumes, b.Volumes) && isSameSlice(a.ResourceClaims, b.ResourceClaims) &&
		isSameSlice(a.SchedulingGates, b.SchedulingGates) && isSameSlice(a.Tolerations, b.Tolerations) &&
		isSameSlice(a.TopologySpreadConstraints, b.TopologySpreadConstraints) &&
		a.Affinity == b.Affinity && a.HostNetwork == b.HostNetwork && a.HostUsers == b.HostUsers &&
		a.PreemptionPolicy == b.PreemptionPolicy && a.Priority == b.Priority && a.Resources == b.Resources &&
		a.RestartPolicy == b.RestartPolicy && a.SchedulerName == b.SchedulerName && a.SchedulingGroup == b.SchedulingGroup &&
		isSameMap(a.NodeSelector, b.NodeSelector) && isSameMap(a.Overhead, b.Overhead)
}

func isSameSlice[T any](a, b []T) bool { return len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0]) }

func isSameMap[M ~map[K]V, K comparable, V any](a, b M) bool {
	return reflect.ValueOf(a).UnsafePointer() == reflect.ValueOf(b).UnsafePointer()
}

// restore returns the shape's pod for Compactor.WholePods: all metadata and spec, except what changes as the pod
// runs. Its affinity and its ephemeral volumes are as in the trimmed pod, since the plugins expect that form.
func restore(trimmed, pod *corev1.Pod) *corev1.Pod {
	whole := &corev1.Pod{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec, Status: trimmed.Status}
	whole.ResourceVersion = ""
	whole.ManagedFields = nil
	whole.Spec.NodeName = ""
	whole.Spec.Affinity = trimmed.Spec.Affinity
	whole.Spec.Volumes = slices.Clone(pod.Spec.Volumes)
	for i := range whole.Spec.Volumes {
		if v := &whole.Spec.Volumes[i]; v.Ephemeral != nil {
			v.Name = ephemeral.VolumeClaimName(pod, v)
		}
	}
	return whole
}

func trimContainers(kept, containers []corev1.Container) []corev1.Container {
	for i := range containers {
		c := &containers[i]
		trimmed := corev1.Container{
			Name: c.Name, Image: c.Image, Resources: c.Resources,
			RestartPolicy: c.RestartPolicy, RestartPolicyRules: c.RestartPolicyRules,
			// The scheduler reads only host ports. An HTTP check may call any declared port.
			Ports: c.Ports,
		}
		for _, mount := range c.VolumeMounts {
			// Only some kubelets support bind mount options, so they restrict the choice of node.
			if len(mount.BindMountOptions) > 0 {
				trimmed.VolumeMounts = append(trimmed.VolumeMounts, mount)
			}
		}
		kept = append(kept, trimmed)
	}
	return kept
}

// trimVolumes drops the volumes that every node can provide. They include the service account token, whose random
// name would give each pod a shape of its own. An ephemeral volume is renamed after its claim, since the claim's
// name is derived from the pod's, which the shape lacks.
func trimVolumes(kept []corev1.Volume, pod *corev1.Pod) []corev1.Volume {
	for i := range pod.Spec.Volumes {
		switch v := &pod.Spec.Volumes[i]; {
		case v.Projected != nil, v.Secret != nil, v.ConfigMap != nil, v.DownwardAPI != nil, v.EmptyDir != nil, v.HostPath != nil:
		case v.Ephemeral != nil:
			kept = append(kept, corev1.Volume{
				Name:         ephemeral.VolumeClaimName(pod, v),
				VolumeSource: corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{}},
			})
		default:
			kept = append(kept, *v)
		}
	}
	return kept
}

// resizeStatus keeps the resources in a pod's status only while they differ from its spec, as they do during an
// in-place resize. The pod then occupies the larger of the two.
func resizeStatus(pod *corev1.Pod) corev1.PodStatus {
	if !isResizing(pod) {
		return corev1.PodStatus{}
	}
	status := &pod.Status
	resources := func(statuses []corev1.ContainerStatus) (kept []corev1.ContainerStatus) {
		for _, s := range statuses {
			kept = append(kept, corev1.ContainerStatus{Name: s.Name, Resources: s.Resources, AllocatedResources: s.AllocatedResources})
		}
		return kept
	}
	kept := corev1.PodStatus{
		ContainerStatuses: resources(status.ContainerStatuses), InitContainerStatuses: resources(status.InitContainerStatuses),
		Resources: status.Resources, AllocatedResources: status.AllocatedResources,
	}
	for _, c := range status.Conditions {
		if c.Type == corev1.PodResizePending {
			kept.Conditions = []corev1.PodCondition{{Type: c.Type, Status: c.Status, Reason: c.Reason}}
		}
	}
	return kept
}

func isResizing(pod *corev1.Pod) bool {
	status := &pod.Status
	return differFromSpec(status.ContainerStatuses, pod.Spec.Containers) ||
		differFromSpec(status.InitContainerStatuses, pod.Spec.InitContainers) ||
		pod.Spec.Resources != nil && status.Resources != nil || resourcehelper.IsPodResizeInfeasible(pod)
}

func differFromSpec(statuses []corev1.ContainerStatus, containers []corev1.Container) bool {
	for i := range statuses {
		status := &statuses[i]
		for j := range containers {
			if containers[j].Name != status.Name {
				continue
			}
			differs := func(list corev1.ResourceList) bool {
				return list != nil && !maps.EqualFunc(list, containers[j].Resources.Requests, resource.Quantity.Equal)
			}
			if differs(status.AllocatedResources) || status.Resources != nil && differs(status.Resources.Requests) {
				return true
			}
		}
	}
	return false
}

// unpin removes a required node affinity that only names one node, and returns that node.
func unpin(affinity *corev1.Affinity) (rest *corev1.Affinity, node string) {
	if affinity == nil || affinity.NodeAffinity == nil {
		return affinity, ""
	}
	required := affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	if required == nil {
		return affinity, ""
	}
	terms := required.NodeSelectorTerms
	if len(terms) != 1 || len(terms[0].MatchExpressions) > 0 || len(terms[0].MatchFields) != 1 {
		return affinity, ""
	}
	field := terms[0].MatchFields[0]
	if field.Key != metav1.ObjectNameField || field.Operator != corev1.NodeSelectorOpIn || len(field.Values) != 1 {
		return affinity, ""
	}
	return withRequiredNodes(affinity, nil), field.Values[0]
}

// RequireNode returns a copy of the affinity that requires the named node, and no other term.
func RequireNode(affinity *corev1.Affinity, node string) *corev1.Affinity {
	field := corev1.NodeSelectorRequirement{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{node}}
	term := corev1.NodeSelectorTerm{MatchFields: []corev1.NodeSelectorRequirement{field}}
	return withRequiredNodes(affinity, &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}})
}

func withRequiredNodes(affinity *corev1.Affinity, required *corev1.NodeSelector) *corev1.Affinity {
	var changed corev1.Affinity
	var nodes corev1.NodeAffinity
	if affinity != nil {
		changed = *affinity
	}
	if changed.NodeAffinity != nil {
		nodes = *changed.NodeAffinity
	}
	nodes.RequiredDuringSchedulingIgnoredDuringExecution = required
	changed.NodeAffinity = &nodes
	return &changed
}
