package snapshot

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Helm's annotations on the objects of a release.
const (
	HelmReleaseName      = "meta.helm.sh/release-name"
	HelmReleaseNamespace = "meta.helm.sh/release-namespace"
	HelmResourcePolicy   = "helm.sh/resource-policy"
)

var helmAnnotations = []string{HelmReleaseName, HelmReleaseNamespace, HelmResourcePolicy}

// HasAnnotation reports whether one of the snapshot's objects has an annotation with the given value. It also works
// if the file has only a digest of the value.
func (s *Snapshot) HasAnnotation(object metav1.Object, key, value string) bool {
	if s.redactor != nil && !s.redactor.isPlainAnnotation(key) {
		value = s.redactor.digest(value)
	}
	return object.GetAnnotations()[key] == value
}
