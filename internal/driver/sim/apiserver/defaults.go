package apiserver

import (
	"cmp"
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

func orDefault[T comparable](field *T, value T) { *field = cmp.Or(*field, value) }

// SetDefaults fills in what the API server would.
func SetDefaults(object cluster.APIObject) {
	switch o := object.(type) {
	case *corev1.Pod:
		defaultPod(&o.Spec)
	case *corev1.ReplicationController:
		orDefault(&o.Spec.Replicas, new(int32(1)))
		if template := o.Spec.Template; template != nil {
			defaultPodSpec(&template.Spec)
			if len(o.Spec.Selector) == 0 {
				o.Spec.Selector = maps.Clone(template.Labels)
			}
			if len(o.Labels) == 0 {
				o.Labels = maps.Clone(template.Labels)
			}
		}
	case *appsv1.ReplicaSet:
		orDefault(&o.Spec.Replicas, new(int32(1)))
		defaultPodSpec(&o.Spec.Template.Spec)
	case *appsv1.Deployment:
		defaultDeployment(&o.Spec)
	case *appsv1.StatefulSet:
		defaultStatefulSet(&o.Spec)
	case *appsv1.DaemonSet:
		defaultDaemonSet(&o.Spec)
	case *corev1.PersistentVolumeClaim:
		defaultClaim(o)
	case *corev1.PersistentVolume:
		orDefault(&o.Spec.VolumeMode, new(corev1.PersistentVolumeFilesystem))
		orDefault(&o.Spec.PersistentVolumeReclaimPolicy, corev1.PersistentVolumeReclaimRetain)
	case *corev1.Namespace:
		metav1.SetMetaDataLabel(&o.ObjectMeta, corev1.LabelMetadataName, o.Name)
	}
}

func defaultClaim(claim *corev1.PersistentVolumeClaim) {
	orDefault(&claim.Spec.VolumeMode, new(corev1.PersistentVolumeFilesystem))
	orDefault(&claim.Status.Phase, corev1.ClaimPending)
}

func defaultStatefulSet(spec *appsv1.StatefulSetSpec) {
	orDefault(&spec.Replicas, new(int32(1)))
	orDefault(&spec.RevisionHistoryLimit, new(int32(10)))
	orDefault(&spec.PodManagementPolicy, appsv1.OrderedReadyPodManagement)
	strategy := &spec.UpdateStrategy
	if strategy.Type == "" {
		strategy.Type = appsv1.RollingUpdateStatefulSetStrategyType
		orDefault(&strategy.RollingUpdate, &appsv1.RollingUpdateStatefulSetStrategy{})
	}
	if strategy.RollingUpdate != nil {
		orDefault(&strategy.RollingUpdate.Partition, new(int32))
		orDefault(&strategy.RollingUpdate.MaxUnavailable, new(intstr.FromInt32(1)))
	}
	orDefault(&spec.PersistentVolumeClaimRetentionPolicy, &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{})
	orDefault(&spec.PersistentVolumeClaimRetentionPolicy.WhenDeleted, appsv1.RetainPersistentVolumeClaimRetentionPolicyType)
	orDefault(&spec.PersistentVolumeClaimRetentionPolicy.WhenScaled, appsv1.RetainPersistentVolumeClaimRetentionPolicyType)
	for i := range spec.VolumeClaimTemplates {
		defaultClaim(&spec.VolumeClaimTemplates[i])
		spec.VolumeClaimTemplates[i].TypeMeta = metav1.TypeMeta{} // JSON has it, and protobuf does not
	}
	defaultPodSpec(&spec.Template.Spec)
}

func defaultDaemonSet(spec *appsv1.DaemonSetSpec) {
	orDefault(&spec.RevisionHistoryLimit, new(int32(10)))
	strategy := &spec.UpdateStrategy
	if orDefault(&strategy.Type, appsv1.RollingUpdateDaemonSetStrategyType); strategy.Type == appsv1.RollingUpdateDaemonSetStrategyType {
		orDefault(&strategy.RollingUpdate, &appsv1.RollingUpdateDaemonSet{})
		orDefault(&strategy.RollingUpdate.MaxUnavailable, new(intstr.FromInt32(1)))
		orDefault(&strategy.RollingUpdate.MaxSurge, new(intstr.FromInt32(0)))
	}
	defaultPodSpec(&spec.Template.Spec)
}

func defaultDeployment(spec *appsv1.DeploymentSpec) {
	orDefault(&spec.Replicas, new(int32(1)))
	orDefault(&spec.RevisionHistoryLimit, new(int32(10)))
	orDefault(&spec.ProgressDeadlineSeconds, new(int32(600)))
	orDefault(&spec.Strategy.Type, appsv1.RollingUpdateDeploymentStrategyType)
	if spec.Strategy.Type == appsv1.RollingUpdateDeploymentStrategyType {
		orDefault(&spec.Strategy.RollingUpdate, &appsv1.RollingUpdateDeployment{})
		orDefault(&spec.Strategy.RollingUpdate.MaxSurge, new(intstr.FromString("25%")))
		orDefault(&spec.Strategy.RollingUpdate.MaxUnavailable, new(intstr.FromString("25%")))
	}
	defaultPodSpec(&spec.Template.Spec)
}
