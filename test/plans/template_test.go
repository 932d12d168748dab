package plans

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const gpu = "nvidia.com/gpu"

func (w workload) template() corev1.PodTemplateSpec {
	readyAfter := w.scenario.readyAfter.String()
	spec := corev1.PodSpec{
		Containers:         []corev1.Container{w.container()},
		PriorityClassName:  w.priorityClass,
		ServiceAccountName: w.serviceAccount,
	}
	if w.scenario.losesNodes() {
		// A pod on a lost node uses its quota for two such periods.
		spec.TerminationGracePeriodSeconds = new(int64(1))
	}
	if w.kind == job {
		// For a Job's pod, the annotation says how long it runs.
		readyAfter = "24h"
		spec.RestartPolicy = corev1.RestartPolicyNever
	}
	if w.sandboxed {
		spec.RuntimeClassName = new("sandbox")
	}
	if w.hasClaim && w.kind == deployment {
		source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: w.name}}
		spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: source}}
	}
	w.addPlacement(&spec)
	annotations := map[string]string{"sim.muster.dev/ready-after": readyAfter}
	if w.failure != "" {
		annotations["sim.muster.dev/outcome"] = w.failure
	}
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{
			Labels:      map[string]string{"app": w.name, "scenario": w.scenario.label},
			Annotations: annotations,
		},
		Spec: spec,
	}
}

func (w workload) container() corev1.Container {
	container := corev1.Container{Name: "app", Image: w.image, SecurityContext: restricted()}
	if w.privileged {
		container.SecurityContext = &corev1.SecurityContext{Privileged: new(true)}
	}
	container.Resources.Requests = resources("memory", fmt.Sprint(w.memoryMi, "Mi"))
	if w.milliCPU > 0 {
		container.Resources.Requests[corev1.ResourceCPU] = *resource.NewMilliQuantity(int64(w.milliCPU), resource.DecimalSI)
	}
	if w.pool == gpuPool {
		// The toleration comes from the admission plugin ExtendedResourceToleration, as on GKE.
		container.Resources.Limits = resources(gpu, "1")
	}
	if w.hasClaim {
		container.VolumeMounts = []corev1.VolumeMount{{Name: "data", MountPath: "/data"}}
	}
	return container
}

func (w workload) addPlacement(spec *corev1.PodSpec) {
	if w.pool != "" {
		spec.NodeSelector = map[string]string{"pool": string(w.pool)}
	}
	switch {
	case w.toleratesAll:
		spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	case w.pool == batchPool:
		spec.Tolerations = []corev1.Toleration{{Key: "batch", Operator: corev1.TolerationOpExists}}
	}
	if w.onePerNode {
		terms := []corev1.PodAffinityTerm{{TopologyKey: corev1.LabelHostname, LabelSelector: w.selector()}}
		apart := &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}
		spec.Affinity = &corev1.Affinity{PodAntiAffinity: apart}
	}
	if w.spreadOverZones {
		spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
			MaxSkew: 1, TopologyKey: corev1.LabelTopologyZone, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: w.selector(),
		}}
	}
}

// restricted returns what Pod Security's restricted level demands of a container.
func restricted() *corev1.SecurityContext {
	return &corev1.SecurityContext{
		RunAsNonRoot:             new(true),
		AllowPrivilegeEscalation: new(false),
		Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		SeccompProfile:           &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
}

// resources takes names and quantities in turn.
func resources(pairs ...string) corev1.ResourceList {
	list := corev1.ResourceList{}
	for i := 0; i < len(pairs); i += 2 {
		list[corev1.ResourceName(pairs[i])] = resource.MustParse(pairs[i+1])
	}
	return list
}
