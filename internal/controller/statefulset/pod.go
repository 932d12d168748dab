package statefulset

import (
	"fmt"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/effect"
)

func (s *reconciler) newPod(ordinal int) *corev1.Pod {
	revision := s.revisionFor(ordinal)
	pod := workload.NewPod(s.StatefulSet, revision.Template)
	pod.Name = s.podName(ordinal)
	pod.Labels = workload.WithLabel(pod.Labels, appsv1.ControllerRevisionHashLabelKey, revision.PodLabel)
	pod.Labels[appsv1.StatefulSetPodNameLabel], pod.Labels[appsv1.PodIndexLabel] = pod.Name, strconv.Itoa(ordinal)
	pod.Spec.Hostname, pod.Spec.Subdomain = pod.Name, s.Spec.ServiceName

	// A claim template takes the place of a volume with its name.
	var volumes []corev1.Volume
	for _, template := range s.Spec.VolumeClaimTemplates {
		source := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: s.claimName(template.Name, ordinal)}
		volumes = append(volumes, corev1.Volume{Name: template.Name, VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: source}})
	}
	for _, volume := range pod.Spec.Volumes {
		if !slices.ContainsFunc(volumes, func(v corev1.Volume) bool { return v.Name == volume.Name }) {
			volumes = append(volumes, volume)
		}
	}
	pod.Spec.Volumes = volumes
	return pod
}

// repairIdentityAndClaims returns the writes that mend what the set already has: identity labels, the
// claims of pods that have yet to start, and the owners of claims.
func (s *reconciler) repairIdentityAndClaims(d *effect.Decision) []effect.Write {
	writes := s.releaseUnusedClaims()
	for _, pod := range s.replicas {
		if pod.Active() && pod.GetLabels()[appsv1.StatefulSetPodNameLabel] != pod.Name {
			identity := map[string]string{appsv1.StatefulSetPodNameLabel: pod.Name, appsv1.PodIndexLabel: strconv.Itoa(pod.ordinal)}
			writes = append(writes, s.withPodEvents(effect.Patch(pod.Pod, effect.Changes{Labels: effect.SetAll(identity)}), "Update", pod.Name))
		}
		if pod.Active() && pod.Phase == corev1.PodPending {
			missing, _ := s.missingClaims(pod.ordinal)
			writes = append(writes, missing...)
		}
		writes = append(writes, s.setClaimOwners(d, pod, s.defaultClaimOwner())...)
	}
	for _, pod := range s.condemned {
		if s.deletesClaimsWhenScaled() && pod.Deletion != nil {
			writes = append(writes, s.transferClaimsToPod(d, pod)...)
		} else if !s.deletesClaimsWhenScaled() {
			writes = append(writes, s.setClaimOwners(d, pod, s.defaultClaimOwner())...)
		}
	}
	return writes
}

func (s *reconciler) podEvents(verb, pod string) (success, failure *effect.Event) {
	subject := fmt.Sprintf("%s Pod %s in StatefulSet %s", verb, pod, s.Name)
	return effect.Normal(s.StatefulSet, "Successful"+verb, subject+" successful"), effect.Warning(s.StatefulSet, "Failed"+verb, subject+" failed error: ")
}

func (s *reconciler) withPodEvents(write effect.Write, verb, pod string) effect.Write {
	return write.WithEvents(s.podEvents(verb, pod))
}
