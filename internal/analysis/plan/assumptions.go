package plan

import (
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-k8s/muster/internal/analysis/snapshot"
	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/driver/sim/apiserver"
)

// assumptions returns what the simulated API server must know beyond the snapshot's objects.
func (b *Baseline) assumptions() apiserver.Assumptions {
	assume := apiserver.Assumptions{ExemptFromPodSecurity: b.podSecurity.exempts, PlainAnnotations: b.start.PlainProfiles}
	for _, kind := range cluster.AllKinds() {
		assume.Unlisted[kind] = !b.start.Has[kind]
	}
	return assume
}

// revisionSample is the newest pod of one revision, with the template that it was made from.
type revisionSample struct {
	pod      *corev1.Pod
	template *corev1.PodTemplateSpec
}

// sampleRevisions returns a sample of each revision that has pods and whose template is in the snapshot, sorted by
// the age of the pods. A snapshot's pods are trimmed, so only their templates show what admission has let through.
func sampleRevisions(start *snapshot.Snapshot) (samples []revisionSample) {
	newest := map[revisionKey]*corev1.Pod{}
	for _, object := range start.Of(cluster.KindPod) {
		pod := object.(*corev1.Pod)
		key := revisionKeyOf(pod)
		if other := newest[key]; other == nil || cluster.ByAge(pod, other) > 0 {
			newest[key] = pod
		}
	}
	for key, template := range revisionTemplates(start) {
		if pod := newest[key]; pod != nil && template != nil {
			samples = append(samples, revisionSample{pod, template})
		}
	}
	slices.SortFunc(samples, func(a, b revisionSample) int { return cluster.ByAge(a.pod, b.pod) })
	return samples
}

func revisionTemplates(start *snapshot.Snapshot) map[revisionKey]*corev1.PodTemplateSpec {
	templates := map[revisionKey]*corev1.PodTemplateSpec{}
	for _, set := range start.Of(cluster.KindReplicaSet) {
		templates[revisionKey{owner: set.GetUID()}] = &set.(*appsv1.ReplicaSet).Spec.Template
	}
	view := cluster.NewView()
	for _, revision := range start.Of(cluster.KindControllerRevision) {
		view.Add(revision)
	}
	for _, owner := range slices.Concat(start.Of(cluster.KindStatefulSet), start.Of(cluster.KindDaemonSet)) {
		for _, revision := range registry.AdapterFor(cluster.KindOf(owner)).Revisions(view, owner, start.Taken) {
			templates[revisionKey{owner.GetUID(), revision.PodLabel}] = revision.Template
		}
	}
	return templates
}

// inferClasses returns stand-ins for the PriorityClasses and RuntimeClasses of a snapshot that lacks those kinds. They
// have what admission copied to the newest pod of each class. Without them, a new pod would have no priority and no
// overhead, unlike the pod that it replaces.
func inferClasses(start *snapshot.Snapshot, samples []revisionSample) []cluster.APIObject {
	classes := map[cluster.Ref]cluster.APIObject{}
	add := func(name string, class cluster.APIObject) {
		class.SetName(name)
		class.SetUID(types.UID("inferred-" + cluster.RefOf(class).String()))
		class.SetResourceVersion("1")
		if ref := cluster.RefOf(class); !start.Has[ref.Kind] && start.Get(ref) == nil {
			classes[ref] = class
		}
	}
	var defaultClass string
	for _, sample := range samples {
		spec := &sample.pod.Spec
		if spec.PriorityClassName != "" && spec.Priority != nil {
			add(spec.PriorityClassName, &schedulingv1.PriorityClass{Value: *spec.Priority, PreemptionPolicy: spec.PreemptionPolicy})
		}
		if sample.template.Spec.PriorityClassName == "" {
			defaultClass = spec.PriorityClassName
		}
		if name := sample.template.Spec.RuntimeClassName; name != nil {
			add(*name, &nodev1.RuntimeClass{Overhead: &nodev1.Overhead{PodFixed: spec.Overhead}})
		}
	}
	if class := classes[cluster.Ref{Kind: cluster.KindPriorityClass, Name: defaultClass}]; class != nil {
		class.(*schedulingv1.PriorityClass).GlobalDefault = true
	}
	return slices.SortedFunc(maps.Values(classes), func(a, b cluster.APIObject) int {
		return cluster.RefOf(a).Compare(cluster.RefOf(b))
	})
}

// podTemplateOf returns the template of a workload, or the metadata and the spec of a pod. It returns nil for other
// kinds, and for nil.
func podTemplateOf(object cluster.APIObject) *corev1.PodTemplateSpec {
	if pod, isPod := object.(*corev1.Pod); isPod {
		return &corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}
	}
	if object == nil || !slices.Contains(workloadKinds, cluster.KindOf(object)) {
		return nil
	}
	return registry.SpecOf(object).Template
}
