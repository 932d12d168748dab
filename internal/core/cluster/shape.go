package cluster

import (
	"maps"
	"slices"
	"weak"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/component-helpers/storage/ephemeral"

	"github.com/muster-k8s/muster/scheduler"
)

// shapeTable gives pods that are alike the same *Shape, and forgets a shape when
// nothing else holds it.
type shapeTable struct {
	byEncoding map[string]weak.Pointer[scheduler.Shape]
	sweepAt    int
	// The draft and its encoding are reused, so a known shape costs no allocation to find.
	draft    corev1.Pod
	encoding []byte
}

func (t *shapeTable) of(pod *corev1.Pod, whole bool) (shape *scheduler.Shape, pinnedTo string) {
	pinnedTo = trim(&t.draft, pod)
	draft := &t.draft
	if whole {
		draft = restore(draft, pod)
	}
	size := draft.Size()
	t.encoding = slices.Grow(t.encoding[:0], size)[:size]
	// Generated marshalling sorts map keys, and cannot fail with a buffer of its own size.
	_, _ = draft.MarshalToSizedBuffer(t.encoding)
	if shape := t.byEncoding[string(t.encoding)].Value(); shape != nil {
		return shape, pinnedTo
	}
	if len(t.byEncoding) >= t.sweepAt {
		t.sweep()
	}
	shape = scheduler.NewShape(draft.DeepCopy())
	t.byEncoding[string(t.encoding)] = weak.Make(shape)
	return shape, pinnedTo
}

func (t *shapeTable) sweep() {
	live := map[string]weak.Pointer[scheduler.Shape]{}
	for encoding, shape := range t.byEncoding {
		if shape.Value() != nil {
			live[encoding] = shape
		}
	}
	t.byEncoding, t.sweepAt = live, 2*len(live)+256
}

// trim fills draft with what a shape keeps of the pod.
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

// restore returns the whole pod, but for what changes as it runs, and with the pin and the
// ephemeral volumes as the trimmed one has them.
func restore(trimmed, pod *corev1.Pod) *corev1.Pod {
	whole := &corev1.Pod{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec, Status: trimmed.Status}
	whole.ResourceVersion, whole.ManagedFields = "", nil
	whole.Spec.NodeName, whole.Spec.Affinity, whole.Spec.Volumes = "", trimmed.Spec.Affinity, slices.Clone(pod.Spec.Volumes)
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
		}
		if slices.ContainsFunc(c.Ports, func(port corev1.ContainerPort) bool { return port.HostPort > 0 }) {
			trimmed.Ports = c.Ports
		}
		for _, mount := range c.VolumeMounts {
			if len(mount.BindMountOptions) > 0 { // only some kubelets have them
				trimmed.VolumeMounts = append(trimmed.VolumeMounts, mount)
			}
		}
		kept = append(kept, trimmed)
	}
	return kept
}

// trimVolumes drops the volumes that any node can serve, among them the token
// volume whose random name would make every pod unique. An ephemeral volume keeps
// only the name of its claim, as its own.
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

// resizeStatus keeps the resources in a pod's status only while they differ from
// its spec, which is while it is being resized.
func resizeStatus(pod *corev1.Pod) corev1.PodStatus {
	status := &pod.Status
	resizing := differFromSpec(status.ContainerStatuses, pod.Spec.Containers) ||
		differFromSpec(status.InitContainerStatuses, pod.Spec.InitContainers) ||
		pod.Spec.Resources != nil && status.Resources != nil || resourcehelper.IsPodResizeInfeasible(pod)
	if !resizing {
		return corev1.PodStatus{}
	}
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

// unpin takes out a required node affinity that does nothing but name one node.
func unpin(affinity *corev1.Affinity) (rest *corev1.Affinity, node string) {
	if affinity == nil || affinity.NodeAffinity == nil || affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return affinity, ""
	}
	terms := affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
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
