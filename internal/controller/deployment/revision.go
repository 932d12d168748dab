package deployment

import (
	"fmt"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/controller/rollout"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/effect"
)

const (
	revisionAnnotation = "deployment.kubernetes.io/revision"
	// revisionHistoryAnnotation lists the numbers that a revision had before it was rolled back to.
	revisionHistoryAnnotation = "deployment.kubernetes.io/revision-history"
	// These two record the Deployment's replicas and ceiling when the set was last sized.
	desiredReplicasAnnotation = "deployment.kubernetes.io/desired-replicas"
	maxReplicasAnnotation     = "deployment.kubernetes.io/max-replicas"

	maxRevisionHistoryBytes = 2000
)

// isInheritedAnnotation reports whether a Deployment's annotation is copied to its latest revision.
func isInheritedAnnotation(key string) bool {
	switch key {
	case revisionAnnotation, revisionHistoryAnnotation, desiredReplicasAnnotation, maxReplicasAnnotation,
		corev1.LastAppliedConfigAnnotation, appsv1.DeprecatedRollbackTo:
		return false
	}
	return !rollout.IsStatusKey(key)
}

// revision is a ReplicaSet as it is, and what it is to become.
type revision struct {
	*appsv1.ReplicaSet
	size int
	// minSize is the size below which a step does not shrink it.
	minSize         int
	minReadySeconds int32
	// changedAnnotations are only those that differ.
	changedAnnotations map[string]string
	removedAnnotations []string
}

func newRevision(rs *appsv1.ReplicaSet) *revision {
	rev := &revision{ReplicaSet: rs, minReadySeconds: rs.Spec.MinReadySeconds}
	rev.size = rev.storedSize()
	return rev
}

func (rev *revision) storedSize() int { return int(ptr.Deref(rev.Spec.Replicas, 1)) }
func (rev *revision) pods() int       { return rev.size }
func (rev *revision) isDraft() bool   { return rev.UID == "" }

func (rev *revision) annotation(key string) string {
	if value, found := rev.changedAnnotations[key]; found {
		return value
	}
	return rev.Annotations[key]
}

func (rev *revision) annotate(key, value string) {
	if old, found := rev.Annotations[key]; found && old == value {
		return
	}
	if rev.changedAnnotations == nil {
		rev.changedAnnotations = map[string]string{}
	}
	rev.changedAnnotations[key] = value
}

func (rev *revision) intAnnotation(key string) (int, bool) {
	number, err := strconv.Atoi(rev.annotation(key))
	return number, err == nil && number >= 0
}

func (rev *revision) number() int {
	number, _ := rev.intAnnotation(revisionAnnotation)
	return number
}

// available is how many available pods the set is sure to keep at its new size.
// It sheds unready pods first, but under stock may then prefer any of the ready ones.
func (rev *revision) available() int {
	shed := max(int(rev.Status.ReadyReplicas)-rev.size, 0)
	return max(int(rev.Status.AvailableReplicas)-shed, 0)
}

// unhealthy is how many pods the set can shed without losing an available one.
func (rev *revision) unhealthy() int {
	if rev.available() == 0 {
		return rev.size
	}
	return rev.size - int(rev.Status.ReadyReplicas)
}

// resize sets a revision's size, and records for what it was chosen.
func (r *reconciler) resize(rev *revision, size int) {
	rev.size = size
	rev.annotate(desiredReplicasAnnotation, strconv.Itoa(r.replicas))
	rev.annotate(maxReplicasAnnotation, strconv.Itoa(r.maxReplicas()))
}

// ensureLatest drafts the ReplicaSet for the Deployment's template, if there is none.
func (r *reconciler) ensureLatest() {
	if r.latest != nil {
		return
	}
	const hashLabel = appsv1.DefaultDeploymentUniqueLabelKey
	hash := workload.TemplateHash(&r.Spec.Template, r.Status.CollisionCount)
	template, selector := r.Spec.Template, *r.Spec.Selector
	template.Labels = workload.WithLabel(template.Labels, hashLabel, hash)
	selector.MatchLabels = workload.WithLabel(selector.MatchLabels, hashLabel, hash)
	r.latest = newRevision(&appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{
			Name:            workload.Truncate(r.Name, validation.DNS1123SubdomainMaxLength-len(hash)-1) + "-" + hash,
			Namespace:       r.Namespace,
			Labels:          template.Labels,
			OwnerReferences: []metav1.OwnerReference{workload.ControllerRef(r.Deployment)},
		},
		Spec: appsv1.ReplicaSetSpec{Replicas: new(int32), Selector: &selector, Template: template},
	})
	r.refreshLatest()
	r.resize(r.latest, 0)
}

// refreshLatest gives the latest revision the highest number, and what it inherits.
func (r *reconciler) refreshLatest() {
	rev := r.latest
	if rev == nil {
		return
	}
	rev.minReadySeconds = r.Spec.MinReadySeconds
	for key, value := range r.Annotations {
		if isInheritedAnnotation(key) {
			rev.annotate(key, value)
		}
	}
	next := 1
	for _, old := range r.old {
		next = max(next, old.number()+1)
	}
	if rev.number() >= next {
		return
	}
	if former := rev.annotation(revisionAnnotation); former != "" {
		rev.annotate(revisionHistoryAnnotation, appendRevisionHistory(rev.annotation(revisionHistoryAnnotation), former))
	}
	rev.annotate(revisionAnnotation, strconv.Itoa(next))
}

func appendRevisionHistory(history, number string) string {
	history = strings.TrimPrefix(history+","+number, ",")
	for len(history) > maxRevisionHistoryBytes {
		_, history, _ = strings.Cut(history, ",")
	}
	return history
}

// writes returns the one write that the revision needs, if it needs one.
func (rev *revision) writes(owner *appsv1.Deployment) []effect.Write {
	var scaled *effect.Event
	if from := rev.storedSize(); rev.size != from {
		direction := "up"
		if rev.size < from {
			direction = "down"
		}
		scaled = effect.Normal(owner, "ScalingReplicaSet", fmt.Sprintf("Scaled %s replica set %s from %d to %d", direction, rev.Name, from, rev.size))
	}
	if rev.isDraft() {
		rs := *rev.ReplicaSet
		rs.Annotations, rs.Spec.Replicas, rs.Spec.MinReadySeconds = rev.changedAnnotations, new(int32(rev.size)), rev.minReadySeconds
		return []effect.Write{effect.Create(&rs).WithEvents(scaled, effect.Warning(owner, reasonCreateFailed, createFailedPrefix(rs.Name)))}
	}

	var fields []effect.Assignment
	if scaled != nil {
		fields = append(fields, effect.Replicas.To(new(int32(rev.size))))
	}
	if rev.minReadySeconds != rev.Spec.MinReadySeconds {
		fields = append(fields, effect.MinReadySeconds.To(rev.minReadySeconds))
	}
	annotations := effect.SetAll(rev.changedAnnotations)
	for _, key := range rev.removedAnnotations {
		annotations[key] = nil
	}
	if len(fields) == 0 && len(annotations) == 0 {
		return nil
	}
	return []effect.Write{effect.PatchIfSpecUnchanged(rev.ReplicaSet, annotations, fields...).WithEvents(scaled, nil)}
}

func createFailedPrefix(name string) string {
	return fmt.Sprintf("Failed to create new replica set %q: ", name)
}
