package statefulset

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/effect"
)

func (r *reconciler) podName(ordinal int) string { return r.Name + "-" + strconv.Itoa(ordinal) }

// splitOrdinal splits a name such as "db-2" into "db" and 2. It rejects leading zeros and signs, because "db-02"
// would otherwise be a second pod for the same ordinal.
func splitOrdinal(name string) (prefix string, ordinal int, ok bool) {
	dash := strings.LastIndexByte(name, '-')
	if dash < 0 {
		return "", 0, false
	}
	digits := name[dash+1:]
	isNumber := digits != "" && strings.Trim(digits, "0123456789") == ""
	hasLeadingZero := len(digits) > 1 && digits[0] == '0'
	if !isNumber || hasLeadingZero {
		return "", 0, false
	}
	ordinal, err := strconv.Atoi(digits)
	return name[:dash], ordinal, err == nil
}

// newPod returns the pod for an ordinal, with its stable identity: its name, labels, hostname,
// subdomain and claims.
func (r *reconciler) newPod(ordinal int) *corev1.Pod {
	revision := r.revisionFor(ordinal)
	pod := workload.NewPod(r.StatefulSet, revision.Template)
	pod.Name = r.podName(ordinal)
	// WithLabel copies the template's map, so the labels after it can be set in place.
	pod.Labels = workload.WithLabel(pod.Labels, appsv1.ControllerRevisionHashLabelKey, revision.PodLabel)
	pod.Labels[appsv1.StatefulSetPodNameLabel] = pod.Name
	pod.Labels[appsv1.PodIndexLabel] = strconv.Itoa(ordinal)
	pod.Spec.Hostname = pod.Name
	pod.Spec.Subdomain = r.Spec.ServiceName
	pod.Spec.Volumes = r.volumesFor(ordinal, pod.Spec.Volumes)
	return pod
}

// volumesFor returns a volume for each of the volumeClaimTemplates, followed by the pod template's volumes. A
// claim template replaces a volume of the same name.
func (r *reconciler) volumesFor(ordinal int, templateVolumes []corev1.Volume) []corev1.Volume {
	var volumes []corev1.Volume
	for _, template := range r.Spec.VolumeClaimTemplates {
		claim := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: r.claimName(template.Name, ordinal)}
		volumes = append(volumes, corev1.Volume{Name: template.Name, VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: claim}})
	}
	for _, volume := range templateVolumes {
		replaced := slices.ContainsFunc(volumes, func(other corev1.Volume) bool { return other.Name == volume.Name })
		if !replaced {
			volumes = append(volumes, volume)
		}
	}
	return volumes
}

// eventVerb is the part of an event's reason that follows "Successful" or "Failed".
type eventVerb string

const (
	verbCreate eventVerb = "Create"
	verbUpdate eventVerb = "Update"
	verbDelete eventVerb = "Delete"
)

// podEvents returns the events for both outcomes of a write to a pod. The cause is to be appended
// to failure's message.
func (r *reconciler) podEvents(verb eventVerb, podName string) (success, failure *effect.Event) {
	action := fmt.Sprintf("%s Pod %s in StatefulSet %s", verb, podName, r.Name)
	success = effect.Normal(r.StatefulSet, "Successful"+string(verb), action+" successful")
	failure = effect.Warning(r.StatefulSet, "Failed"+string(verb), action+" failed error: ")
	return success, failure
}

func (r *reconciler) withPodEvents(write effect.Write, verb eventVerb, podName string) effect.Write {
	return write.WithEvents(r.podEvents(verb, podName))
}
