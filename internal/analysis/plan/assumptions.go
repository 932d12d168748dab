package plan

import (
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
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
		// Unless a Deployment owns it, a ReplicaSet that has been edited may have pods of an earlier template.
		if ownerKind(set) == cluster.KindDeployment || set.GetGeneration() == 1 {
			templates[revisionKey{owner: set.GetUID()}] = &set.(*appsv1.ReplicaSet).Spec.Template
		}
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
// have what admission copied to the pods of each class. Without them, a new pod would have no priority and no
// overhead, unlike the pod that it replaces.
func inferClasses(start *snapshot.Snapshot, samples []revisionSample) (classes []cluster.APIObject) {
	add := func(name string, class cluster.APIObject) {
		class.SetName(name)
		class.SetUID(types.UID("inferred-" + cluster.RefOf(class).String()))
		class.SetResourceVersion("1")
		// A list that failed may have left some objects of its kind.
		if start.Get(cluster.RefOf(class)) == nil {
			classes = append(classes, class)
		}
	}
	if !start.Has[cluster.KindPriorityClass] {
		priorities := inferPriorityClasses(start, samples)
		for _, name := range slices.Sorted(maps.Keys(priorities)) {
			add(name, priorities[name])
		}
	}
	if !start.Has[cluster.KindRuntimeClass] {
		runtimes := inferRuntimeClasses(samples)
		for _, name := range slices.Sorted(maps.Keys(runtimes)) {
			add(name, runtimes[name])
		}
	}
	return classes
}

func inferPriorityClasses(start *snapshot.Snapshot, samples []revisionSample) map[string]*schedulingv1.PriorityClass {
	classes := map[string]*schedulingv1.PriorityClass{}
	for _, pod := range start.Of(cluster.KindPod) {
		spec := &pod.(*corev1.Pod).Spec
		if name := spec.PriorityClassName; name != "" && spec.Priority != nil && classes[name] == nil {
			classes[name] = &schedulingv1.PriorityClass{Value: *spec.Priority, PreemptionPolicy: spec.PreemptionPolicy}
		}
	}
	// The newest pod whose template names no class shows whether there is a default.
	for _, sample := range slices.Backward(samples) {
		if sample.template.Spec.PriorityClassName != "" {
			continue
		}
		if class := classes[sample.pod.Spec.PriorityClassName]; class != nil {
			class.GlobalDefault = true
		}
		break
	}
	return classes
}

func inferRuntimeClasses(samples []revisionSample) map[string]*nodev1.RuntimeClass {
	classes := map[string]*nodev1.RuntimeClass{}
	for _, sample := range samples {
		if name := sample.template.Spec.RuntimeClassName; name != nil {
			classes[*name] = &nodev1.RuntimeClass{Overhead: &nodev1.Overhead{PodFixed: sample.pod.Spec.Overhead}}
		}
	}
	return classes
}

// podTemplateOf returns the template of a workload or a Job, or the metadata and the spec of a pod. It returns nil for
// other kinds, and for nil.
func podTemplateOf(object cluster.APIObject) *corev1.PodTemplateSpec {
	if pod, isPod := object.(*corev1.Pod); isPod {
		return &corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}
	}
	if job, isJob := object.(*batchv1.Job); isJob {
		return &job.Spec.Template
	}
	if object == nil || !slices.Contains(workloadKinds, cluster.KindOf(object)) {
		return nil
	}
	return registry.SpecOf(object).Template
}
