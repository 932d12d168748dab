package apiserver

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// CheckStored returns an error if no real API server could have stored an object, in a way that the controllers
// rely on. A workload whose selector misses its own pods, for one, would create pods for ever. The object must
// have its defaults set.
//
// It accepts more than Validate does, because a cluster keeps objects from releases that had fewer rules.
func CheckStored(object cluster.APIObject) *field.Error {
	if namespace := object.GetNamespace(); namespace != "" {
		if problems := validation.IsDNS1123Label(namespace); len(problems) > 0 {
			return field.Invalid(field.NewPath("metadata", "namespace"), namespace, problems[0])
		}
	}
	switch object := object.(type) {
	case *appsv1.Deployment:
		if limit := *object.Spec.RevisionHistoryLimit; limit < 0 {
			return field.Invalid(specPath.Child("revisionHistoryLimit"), limit, "must not be negative")
		}
		return checkStoredWorkload(object, object.Spec.Selector, &object.Spec.Template)
	case *appsv1.ReplicaSet, *appsv1.StatefulSet, *appsv1.DaemonSet:
		return checkStoredWorkload(object, selectorOf(object), templateOf(object))
	case *corev1.ReplicationController:
		if object.Spec.Template != nil {
			return checkStoredWorkload(object, &metav1.LabelSelector{MatchLabels: object.Spec.Selector}, object.Spec.Template)
		}
	case *policyv1.PodDisruptionBudget:
		return checkStoredSelector(object.Spec.Selector)
	}
	return nil
}

// validateReplicaSetForCreate refuses the ReplicaSet of a Deployment whose selector rules out the pod-template-hash
// label. The Deployment itself is valid.
func validateReplicaSetForCreate(_ *Server, set *appsv1.ReplicaSet) error {
	if err := validateSelector(set.Spec.Selector, &set.Spec.Template); err != nil {
		kind := appsv1.SchemeGroupVersion.WithKind(cluster.KindReplicaSet.String()).GroupKind()
		return apierrors.NewInvalid(kind, set.Name, field.ErrorList{err})
	}
	return nil
}

func checkStoredWorkload(
	object cluster.APIObject, selector *metav1.LabelSelector, template *corev1.PodTemplateSpec,
) *field.Error {
	if replicas := cluster.Replicas(object); replicas != nil && *replicas < 0 {
		return field.Invalid(specPath.Child("replicas"), *replicas, "must not be negative")
	}
	if err := checkStoredSelector(selector); err != nil {
		return err
	}
	// Of the workloads, only a DaemonSet could be stored with an invalid value in an expression. It then has no pods.
	_, invalid := metav1.LabelSelectorAsSelector(selector)
	isOldDaemonSet := invalid != nil && cluster.KindOf(object) == cluster.KindDaemonSet
	if err := validateSelector(selector, template); err != nil && !isOldDaemonSet {
		return err
	}
	if len(template.Spec.Containers) == 0 {
		return field.Required(specPath.Child("template", "spec", "containers"), "")
	}
	return nil
}

// checkStoredSelector accepts any value in matchExpressions, as older API servers did.
func checkStoredSelector(selector *metav1.LabelSelector) *field.Error {
	options := metavalidation.LabelSelectorValidationOptions{AllowInvalidLabelValueInSelector: true}
	return firstError(metavalidation.ValidateLabelSelector(selector, options, specPath.Child("selector")))
}
