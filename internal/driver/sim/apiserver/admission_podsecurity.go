package apiserver

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	psapi "k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"
)

// podSecurityChecks has the checks of every level and version of the Pod Security Standards. It never changes.
var podSecurityChecks = newPodSecurityChecks()

func newPodSecurityChecks() policy.Evaluator {
	checks, err := policy.NewEvaluator(policy.DefaultChecks(), nil)
	if err != nil {
		panic(err) // The library has refused its own checks.
	}
	return checks
}

// admitPodSecurity refuses a pod that violates the level which its namespace enforces.
func admitPodSecurity(s *Server, pod *corev1.Pod) error {
	level := PodSecurityOf(s.namespace(pod.Namespace)).Enforce
	violation := s.Assume.PodSecurityViolation(level, &pod.ObjectMeta, &pod.Spec)
	if violation == "" || s.Assume.ExemptFromPodSecurity != nil && s.Assume.ExemptFromPodSecurity(pod) {
		return nil
	}
	return fmt.Errorf("violates PodSecurity %q: %s", level, violation)
}

// PodSecurityOf returns the levels that the labels of a namespace set. The namespace may be nil. A level that no
// label sets is privileged, as it is unless the API server's configuration has another default.
func PodSecurityOf(namespace *corev1.Namespace) psapi.Policy {
	privileged := psapi.LevelVersion{Level: psapi.LevelPrivileged, Version: psapi.LatestVersion()}
	defaults := psapi.Policy{Enforce: privileged, Audit: privileged, Warn: privileged}
	if namespace == nil {
		return defaults
	}
	// The real server also goes on with what the library makes of an invalid label.
	levels, _ := psapi.PolicyToEvaluate(namespace.Labels, defaults)
	return levels
}

// PodSecurityViolation says, in the API server's words, how a pod or a template violates a level. It returns "" if
// the level allows it.
func (a *Assumptions) PodSecurityViolation(level psapi.LevelVersion, meta *metav1.ObjectMeta, spec *corev1.PodSpec) string {
	if level.Level == psapi.LevelPrivileged {
		return ""
	}
	plain := *meta
	if a.PlainAnnotations != nil {
		plain.Annotations = a.PlainAnnotations(meta.Annotations)
	}
	result := policy.AggregateCheckResults(podSecurityChecks.EvaluatePod(level, &plain, spec))
	if result.Allowed {
		return ""
	}
	return result.ForbiddenDetail()
}
