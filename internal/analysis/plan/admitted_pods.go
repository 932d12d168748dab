package plan

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-k8s/muster/internal/analysis/snapshot"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/driver/sim/apiserver"
)

// admittedPods is what the snapshot's pods show of the cluster's admission. It is part of the baseline. Most plans
// create the pods of only a few workloads, so each result is worked out when it is first needed.
type admittedPods struct {
	start    *snapshot.Snapshot
	webhooks []*webhook
	// byWorkload has an example for each revision that has pods, with the newest pod first.
	byWorkload map[cluster.Ref][]*example
	// byOwner has an example for each controller that is known only by its pods, such as an operator.
	byOwner map[types.UID]*example
	// byNamespace has the newest example of each workload, in the order of their names.
	byNamespace map[string][]*example
	// builtIn is an API server with only the objects that the built-in admission adds to pods.
	builtIn func() *apiserver.Server
	// extendedResourceToleration says whether the API server has the admission plugin of that name.
	extendedResourceToleration func() pluginState
}

// example is a pod that the cluster has admitted.
type example struct {
	workload cluster.Ref
	pod      *corev1.Pod
	source   injectionSource
	// siblings are all the pods of its revision.
	siblings []*corev1.Pod
	// template returns what the pod was made from, or nil if that is not known.
	template func() *corev1.PodTemplateSpec
	// path has only the webhooks that existed when the pod was admitted.
	path      func() *admissionPath
	mutations func() []mutation
}

// newAdmittedPods indexes the snapshot. classes are the results of inferClasses.
func newAdmittedPods(start *snapshot.Snapshot, workloads *workloadIndex, classes []cluster.APIObject) *admittedPods {
	a := &admittedPods{
		start:       start,
		webhooks:    listWebhooks(start.Of),
		byWorkload:  map[cluster.Ref][]*example{},
		byOwner:     map[types.UID]*example{},
		byNamespace: map[string][]*example{},
	}
	a.builtIn = sync.OnceValue(func() *apiserver.Server { return newBuiltInServer(start, classes) })
	a.extendedResourceToleration = sync.OnceValue(a.findExtendedResourceToleration)
	for key, pods := range podsByRevision(start) {
		x := a.newExample(pods)
		if workloadOwning(start.Get, x.pod) == nil {
			a.byOwner[key.owner] = x
			continue
		}
		x.workload = workloads.of(x.pod).ref
		a.byWorkload[x.workload] = append(a.byWorkload[x.workload], x)
	}
	for _, ref := range slices.SortedFunc(maps.Keys(a.byWorkload), compareRefs) {
		examples := a.byWorkload[ref]
		slices.SortFunc(examples, func(x, y *example) int { return cluster.ByAge(y.pod, x.pod) })
		// The pods of a Job that has finished may be very old.
		if !cluster.IsFinal(examples[0].pod.Status.Phase) {
			a.byNamespace[ref.Namespace] = append(a.byNamespace[ref.Namespace], examples[0])
		}
	}
	return a
}

// podsByRevision groups the pods that have a controller. All the pods of one that is not a workload form one group.
func podsByRevision(start *snapshot.Snapshot) map[revisionKey][]*corev1.Pod {
	groups := map[revisionKey][]*corev1.Pod{}
	for _, object := range start.Of(cluster.KindPod) {
		pod := object.(*corev1.Pod)
		if cluster.ControllerOf(pod) == nil {
			continue
		}
		key := revisionKeyOf(pod)
		if key.revision != "" && workloadOwning(start.Get, pod) == nil {
			key.revision = ""
		}
		groups[key] = append(groups[key], pod)
	}
	return groups
}

// newExample chooses the newest of a revision's pods, which shows admission as it most recently was. It passes over
// those whose spec has been edited since, as by a resize, if there are others.
func (a *admittedPods) newExample(pods []*corev1.Pod) *example {
	edits := func(pod *corev1.Pod) int64 { return min(max(pod.Generation, 1), 2) }
	best := slices.MaxFunc(pods, func(p, q *corev1.Pod) int { return cmp.Or(cmp.Compare(edits(q), edits(p)), cluster.ByAge(p, q)) })
	x := &example{pod: best, source: fromOwnPods, siblings: pods}
	x.template = sync.OnceValue(func() *corev1.PodTemplateSpec { return templateOf(a.start.Get, best) })
	x.path = sync.OnceValue(func() *admissionPath {
		earlier := slices.DeleteFunc(slices.Clone(a.webhooks), func(w *webhook) bool { return w.created.After(x.created()) })
		return new(pathOf(a.start.Get, earlier, best.Namespace, cmp.Or(x.template(), templateFrom(best))))
	})
	x.mutations = sync.OnceValue(func() []mutation { return a.mutationsOf(x) })
	return x
}

func (x *example) created() time.Time { return x.pod.CreationTimestamp.Time }

// revisionCreated returns when the oldest pod of the example's revision was created.
func (x *example) revisionCreated() time.Time {
	return slices.MinFunc(x.siblings, cluster.ByAge).CreationTimestamp.Time
}

func newBuiltInServer(start *snapshot.Snapshot, classes []cluster.APIObject) *apiserver.Server {
	server := apiserver.New(func() time.Time { return start.Taken }, func(apiserver.Event) {})
	server.Load(slices.Values(slices.Concat(
		start.Of(cluster.KindLimitRange), start.Of(cluster.KindPriorityClass), start.Of(cluster.KindRuntimeClass), classes)))
	return server
}

// mutationsOf compares an example with its template.
func (a *admittedPods) mutationsOf(x *example) []mutation {
	if x.template() == nil || a.hasOutlivedTemplate(x) {
		return nil
	}
	admitted := *x.pod
	admitted.Labels = x.sharedLabels()
	submitted := podOf(workloadOwning(a.start.Get, x.pod), x.template())
	for _, key := range controllerLabels {
		if value, has := x.pod.Labels[key]; has {
			submitted.Labels[key] = value
			admitted.Labels[key] = value
		}
	}
	// These tolerations are given to every pod that asks for the resource, and to no other.
	submitted.Spec.Tolerations = append(submitted.Spec.Tolerations, extendedResourceTolerations(x.pod)...)
	found := a.diff(submitted, &admitted, !a.start.LacksSecurityContexts).mutations()
	// People and operators label pods too, so labels alone are believed only of a webhook.
	onlyLabels := !slices.ContainsFunc(found, func(m mutation) bool { return !m.isLabel })
	if onlyLabels && len(x.path().mutating) == 0 {
		return nil
	}
	return found
}

// hasOutlivedTemplate reports whether the pod may be of an earlier template of a ReplicaSet or a
// ReplicationController, which keep no revisions.
func (a *admittedPods) hasOutlivedTemplate(x *example) bool {
	if x.workload.Kind != cluster.KindReplicaSet && x.workload.Kind != cluster.KindReplicationController {
		return false
	}
	hasOtherImage := func(wanted *corev1.Container) bool {
		running := containerNamed(&x.pod.Spec, wanted.Name)
		return running == nil || running.Image != wanted.Image
	}
	wasEdited := a.start.Get(x.workload).GetGeneration() > 1
	return wasEdited && (len(x.path().mutating) == 0 || slices.ContainsFunc(containersOf(&x.template().Spec), hasOtherImage))
}

// controllerLabels are the labels that the controllers give to pods.
var controllerLabels = []string{
	appsv1.ControllerRevisionHashLabelKey, appsv1.StatefulSetPodNameLabel, appsv1.PodIndexLabel, templateGenerationLabel,
	batchv1.JobCompletionIndexAnnotation, batchv1.JobNameLabel, batchv1.ControllerUidLabel, "job-name", "controller-uid",
}

// sharedLabels returns the labels that the example has in common with its siblings. A label that only some have,
// such as that of a leader, is not from admission. The API server copies a node's zone and region when it binds a pod.
func (x *example) sharedLabels() map[string]string {
	shared := map[string]string{}
	maps.Copy(shared, x.pod.Labels)
	delete(shared, corev1.LabelTopologyZone)
	delete(shared, corev1.LabelTopologyRegion)
	containers := func(pod *corev1.Pod) int { return len(pod.Spec.InitContainers) + len(pod.Spec.Containers) }
	for _, sibling := range x.siblings {
		// A sibling with other containers is from before the injection began.
		if containers(sibling) == containers(x.pod) {
			maps.DeleteFunc(shared, func(key, value string) bool { return sibling.Labels[key] != value })
		}
	}
	return shared
}

// diff prepares the comparison of a pod that a controller submits with what the cluster admitted.
func (a *admittedPods) diff(submitted, admitted *corev1.Pod, hasSecurityContexts bool) podDiff {
	submitted = submitted.DeepCopy()
	apiserver.SetDefaults(submitted)
	// The built-in admission reads the labels and the RuntimeClass that a webhook has set.
	input := submitted.DeepCopy()
	input.Labels = admitted.Labels
	input.Spec.RuntimeClassName = cmp.Or(admitted.Spec.RuntimeClassName, submitted.Spec.RuntimeClassName)
	expected, _ := a.builtIn().DryRun(input)
	d := podDiff{submitted: submitted, expected: expected.(*corev1.Pod), admitted: admitted, hasSecurityContexts: hasSecurityContexts}
	d.expected.Labels = submitted.Labels
	d.expected.Spec.RuntimeClassName = submitted.Spec.RuntimeClassName
	d.lacksRuntimeClass = input.Spec.RuntimeClassName != nil && !a.start.Has[cluster.KindRuntimeClass]
	return d
}
