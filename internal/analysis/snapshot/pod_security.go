package snapshot

import (
	"bytes"
	"maps"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	psapi "k8s.io/pod-security-admission/api"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// enforcedSinceAnnotation holds the result of EnforcedSince, because a snapshot does not keep managedFields.
const enforcedSinceAnnotation = "snapshot.muster.dev/pod-security-since"

// recordEnforcedSince annotates a namespace with the last write of any manager that owns its enforce labels.
func recordEnforcedSince(object cluster.APIObject) {
	namespace, isNamespace := object.(*corev1.Namespace)
	if !isNamespace {
		return
	}
	var since time.Time
	for _, entry := range namespace.ManagedFields {
		// The name of the label for the version starts with that of the label for the level.
		owns := entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:`+psapi.EnforceLevelLabel))
		if owns && entry.Time != nil {
			since = effect.Latest(since, entry.Time.Time)
		}
	}
	if !since.IsZero() {
		metav1.SetMetaDataAnnotation(&namespace.ObjectMeta, enforcedSinceAnnotation, since.UTC().Format(time.RFC3339))
	}
}

// EnforcedSince returns a time since which the Pod Security level that a namespace enforces has not changed. The
// result is zero if that is not known, as in a file that kubectl wrote without --show-managed-fields.
func EnforcedSince(namespace *corev1.Namespace) time.Time {
	since, _ := time.Parse(time.RFC3339, namespace.Annotations[enforcedSinceAnnotation])
	return since
}

// PlainProfiles returns a pod's annotations with a value that Pod Security can judge in place of each redacted
// AppArmor or seccomp profile. It does not change its argument.
//
// Of the values that the API server accepts, Pod Security forbids only "unconfined", whose digest is easy to
// recognize. Any other digest can stand for the runtime's default.
func (s *Snapshot) PlainProfiles(annotations map[string]string) map[string]string {
	if s.redactor == nil {
		return annotations
	}
	plain := maps.Clone(annotations)
	for key, value := range annotations {
		switch {
		case !namesProfile(key) || s.redactor.isPlainAnnotation(key) || value == "":
		case value == s.redactor.digest(corev1.DeprecatedAppArmorBetaProfileNameUnconfined):
			plain[key] = corev1.DeprecatedAppArmorBetaProfileNameUnconfined
		default:
			plain[key] = corev1.DeprecatedAppArmorBetaProfileRuntimeDefault
		}
	}
	return plain
}

func namesProfile(key string) bool {
	return key == corev1.SeccompPodAnnotationKey ||
		strings.HasPrefix(key, corev1.SeccompContainerAnnotationKeyPrefix) ||
		strings.HasPrefix(key, corev1.DeprecatedAppArmorBetaContainerAnnotationKeyPrefix)
}
