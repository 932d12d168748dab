package plans

import (
	"cmp"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
)

type workloadKind string

const (
	deployment  workloadKind = "Deployment"
	statefulSet workloadKind = "StatefulSet"
	daemonSet   workloadKind = "DaemonSet"
	job         workloadKind = "Job"
	// database is a custom resource, whose pods the test's own operator creates.
	database workloadKind = "Database"
)

func (k workloadKind) shortName() string { return strings.ToLower(string(k)) }

// workload is the random choices that make one workload. Its name is unique in its scenario.
type workload struct {
	scenario  *scenario
	kind      workloadKind
	namespace *namespace
	name      string
	replicas  int
	strategy  strategy
	budget    budget

	// failure is the sim.muster.dev/outcome of pods that do not become ready.
	image, failure string
	// milliCPU is zero if the pod leaves its request to a LimitRange.
	milliCPU, memoryMi            int
	priorityClass, serviceAccount string
	// sandboxed pods have a RuntimeClass with an overhead. Pod Security refuses privileged ones.
	sandboxed, privileged bool
	// pool is empty if the pod has no nodeSelector.
	pool                                      pool
	toleratesAll, onePerNode, spreadOverZones bool
	// hasClaim gives each pod a ReadWriteOnce volume, which a Deployment's pods share.
	hasClaim bool
}

// strategy is the kind's default if it is zero.
type strategy struct {
	surge, unavailable int
	recreate           bool
}

// budget is a PodDisruptionBudget, unless it is zero.
type budget struct{ minAvailable, maxUnavailable int }

func (w workload) ref() string { return w.kind.shortName() + "/" + w.name }

func (w workload) meta() metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: w.namespace.name, Name: w.name}
}

func (w workload) selector() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": w.name}}
}

// mostPods returns how many pods the workload has at rest, if a DaemonSet runs on every node.
func (w workload) mostPods() int {
	if w.kind == daemonSet {
		return len(w.scenario.nodes)
	}
	return w.replicas
}

// admittedMilliCPU returns what one pod counts for in a quota.
func (w workload) admittedMilliCPU() int {
	added := sidecarMilliCPU*countIf(w.namespace.injected) + overheadMilliCPU*countIf(w.sandboxed)
	return cmp.Or(w.milliCPU, defaultMilliCPU) + added
}

// objects returns the workload's manifests.
func (w workload) objects() []runtime.Object {
	objects := []runtime.Object{w.object()}
	if w.hasClaim && w.kind == deployment {
		objects = append(objects, &corev1.PersistentVolumeClaim{ObjectMeta: w.meta(), Spec: claimSpec()})
	}
	if w.budget != (budget{}) {
		spec := policyv1.PodDisruptionBudgetSpec{Selector: w.selector(), MinAvailable: intOrString(w.budget.minAvailable)}
		if w.budget.maxUnavailable > 0 {
			spec = policyv1.PodDisruptionBudgetSpec{Selector: w.selector(), MaxUnavailable: intOrString(w.budget.maxUnavailable)}
		}
		objects = append(objects, &policyv1.PodDisruptionBudget{ObjectMeta: w.meta(), Spec: spec})
	}
	return objects
}

func (w workload) object() runtime.Object {
	switch w.kind {
	case deployment:
		return w.deployment()
	case statefulSet:
		return w.statefulSet()
	case daemonSet:
		return w.daemonSet()
	case job:
		count := new(int32(w.replicas))
		return &batchv1.Job{ObjectMeta: w.meta(), Spec: batchv1.JobSpec{Parallelism: count, Completions: count, Template: w.template()}}
	default:
		object := &unstructured.Unstructured{}
		object.SetGroupVersionKind(databaseKind)
		object.SetNamespace(w.namespace.name)
		object.SetName(w.name)
		return object
	}
}

func (w workload) deployment() *appsv1.Deployment {
	spec := appsv1.DeploymentSpec{Replicas: new(int32(w.replicas)), Selector: w.selector(), Template: w.template()}
	switch {
	case w.strategy.recreate:
		spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType
	case w.strategy != strategy{}:
		spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{
			MaxSurge: intOrString(w.strategy.surge), MaxUnavailable: intOrString(w.strategy.unavailable),
		}
	}
	return &appsv1.Deployment{ObjectMeta: w.meta(), Spec: spec}
}

func (w workload) statefulSet() *appsv1.StatefulSet {
	spec := appsv1.StatefulSetSpec{Replicas: new(int32(w.replicas)), Selector: w.selector(), Template: w.template()}
	if w.hasClaim {
		spec.VolumeClaimTemplates = []corev1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "data"}, Spec: claimSpec()}}
	}
	return &appsv1.StatefulSet{ObjectMeta: w.meta(), Spec: spec}
}

func (w workload) daemonSet() *appsv1.DaemonSet {
	spec := appsv1.DaemonSetSpec{Selector: w.selector(), Template: w.template()}
	if w.strategy != (strategy{}) {
		spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateDaemonSet{
			MaxSurge: intOrString(w.strategy.surge), MaxUnavailable: intOrString(w.strategy.unavailable),
		}
	}
	return &appsv1.DaemonSet{ObjectMeta: w.meta(), Spec: spec}
}

// autoscaler returns a HorizontalPodAutoscaler whose minimum is the workload's number of replicas.
func (w workload) autoscaler() *autoscalingv2.HorizontalPodAutoscaler {
	return &autoscalingv2.HorizontalPodAutoscaler{ObjectMeta: w.meta(), Spec: autoscalingv2.HorizontalPodAutoscalerSpec{
		ScaleTargetRef: autoscalingv2.CrossVersionObjectReference{APIVersion: "apps/v1", Kind: string(w.kind), Name: w.name},
		MinReplicas:    new(int32(w.replicas)),
		MaxReplicas:    int32(w.replicas + 5),
	}}
}

func intOrString(value int) *intstr.IntOrString { return new(intstr.FromInt(value)) }

func claimSpec() corev1.PersistentVolumeClaimSpec {
	return corev1.PersistentVolumeClaimSpec{
		StorageClassName: new("zonal"),
		AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources:        corev1.VolumeResourceRequirements{Requests: resources("storage", "1Gi")},
	}
}
