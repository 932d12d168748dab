package plan

import (
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	psapi "k8s.io/pod-security-admission/api"

	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// refusal is the message with which a cluster's API server refused a pod.
type refusal string

var (
	// refusalPreamble matches the part of a refusal that names one pod.
	refusalPreamble = regexp.MustCompile(`^pods? "[^"]*" is forbidden: `)
	// webhookInRefusal matches the refusal by a webhook, and the failure to call one.
	webhookInRefusal = regexp.MustCompile(`^(?:admission webhook|Internal error occurred: failed calling webhook) "([^"]+)"`)
	policyInRefusal  = regexp.MustCompile(`^(ValidatingAdmissionPolicy|policy) ['"].* denied request`)
)

func newRefusal(message string) refusal {
	return refusal(refusalPreamble.ReplaceAllString(message, ""))
}

func (r refusal) err() error { return errors.New(string(r)) }

// webhookName returns "" unless the refusal comes of a webhook.
func (r refusal) webhookName() string {
	if match := webhookInRefusal.FindStringSubmatch(string(r)); match != nil {
		return match[1]
	}
	return ""
}

// isFailedCall reports whether a webhook that fails closed gave no answer.
func (r refusal) isFailedCall() bool {
	return r.webhookName() != "" && strings.HasPrefix(string(r), "Internal error")
}

// builtInRefusals has a part of the message of each refusal that the simulated API server models, and the kind of
// object that causes it.
var builtInRefusals = []struct {
	substring string
	kind      cluster.Kind
}{
	{"exceeded quota: ", cluster.KindResourceQuota},
	{"failed quota: ", cluster.KindResourceQuota},
	{"status unknown for quota", cluster.KindResourceQuota},
	{" usage per ", cluster.KindLimitRange},
	{"limit to request ratio per ", cluster.KindLimitRange},
	{"must be less than or equal to", cluster.KindLimitRange},
	{"violates PodSecurity", cluster.KindNamespace},
	{"because it is being terminated", cluster.KindNamespace},
	{"error looking up service account", cluster.KindServiceAccount},
	{"no PriorityClass with name", cluster.KindPriorityClass},
	{"pod rejected: RuntimeClass", cluster.KindRuntimeClass},
}

// cause returns the kind of object that a built-in admission plugin refused the pod over. The result is false for
// any other refusal.
func (r refusal) cause() (cluster.Kind, bool) {
	if r.webhookName() != "" || policyInRefusal.MatchString(string(r)) {
		return 0, false
	}
	for _, known := range builtInRefusals {
		if strings.Contains(string(r), known.substring) {
			return known.kind, true
		}
	}
	return 0, false
}

// unexplainedRefusal is for a StatefulSet or a DaemonSet, whose status has no condition that quotes the API server.
const unexplainedRefusal refusal = "so the missing pods suggest, and the workload's FailedCreate events say why"

// reportedRefusal returns the refusal in the ReplicaFailure condition of a ReplicaSet or a ReplicationController
// that lacks pods, or "".
func reportedRefusal(owner cluster.APIObject) refusal {
	const reason = "FailedCreate"
	switch owner := owner.(type) {
	case *appsv1.ReplicaSet:
		for _, condition := range owner.Status.Conditions {
			if condition.Reason == reason && condition.Status == corev1.ConditionTrue && owner.Status.Replicas < *owner.Spec.Replicas {
				return newRefusal(condition.Message)
			}
		}
	case *corev1.ReplicationController:
		for _, condition := range owner.Status.Conditions {
			if condition.Reason == reason && condition.Status == corev1.ConditionTrue && owner.Status.Replicas < *owner.Spec.Replicas {
				return newRefusal(condition.Message)
			}
		}
	}
	return ""
}

// standingRefusal is called for a pod that the simulation admits before the change. It returns the reason why the
// cluster nonetheless refuses such pods, or "" if nothing suggests that it does.
func (b *Baseline) standingRefusal(pod *corev1.Pod) refusal {
	owner := workloadOwning(b.start.Get, pod)
	if owner == nil || !b.start.Has[cluster.KindPod] {
		return ""
	}
	if b.isOverdue(owner) {
		return unexplainedRefusal
	}
	reported := reportedRefusal(owner)
	// If the simulation has the objects behind a refusal and admits the pod, they have been put right, and the
	// controller has yet to try again. Pod Security is the exception, because its default level is in no object.
	kind, isBuiltIn := reported.cause()
	if isBuiltIn && b.start.Has[kind] && !b.hasDefaultPodSecurity(kind, pod.Namespace) {
		return ""
	}
	return reported
}

func (b *Baseline) hasDefaultPodSecurity(cause cluster.Kind, namespace string) bool {
	stored := b.start.Get(cluster.Ref{Kind: cluster.KindNamespace, Name: namespace})
	return cause == cluster.KindNamespace && (stored == nil || stored.GetLabels()[psapi.EnforceLevelLabel] == "")
}

// isOverdue reports whether the controller of a StatefulSet or a DaemonSet has seen that a pod is missing, and has
// not created it. A controller creates pods before it writes the status, so a status that counts exactly the pods in
// the snapshot shows that, unless the pods are changing.
func (b *Baseline) isOverdue(owner cluster.APIObject) bool {
	adapter := registry.AdapterFor(cluster.KindOf(owner))
	if adapter == nil {
		return false
	}
	var pods, ready int32
	for _, x := range b.admitted.byWorkload[cluster.RefOf(owner)] {
		for _, pod := range x.siblings {
			if !isActive(pod) || b.behavior.starting[pod.UID] != nil && pod.Spec.NodeName != "" {
				return false
			}
			pods++
			if cluster.ReadySince(pod) != nil {
				ready++
			}
		}
	}
	counts := adapter.Counts(owner)
	if counts.ObservedGeneration == 0 || counts.ObservedGeneration != owner.GetGeneration() {
		return false
	}
	switch owner := owner.(type) {
	case *appsv1.StatefulSet:
		return owner.Status.Replicas == pods && owner.Status.ReadyReplicas == ready && pods < counts.Wanted &&
			(counts.Available == ready || owner.Spec.PodManagementPolicy == appsv1.ParallelPodManagement)
	case *appsv1.DaemonSet:
		status := &owner.Status
		isSurging := owner.Spec.UpdateStrategy.Type == appsv1.RollingUpdateDaemonSetStrategyType &&
			counts.Updated < counts.Wanted && counts.Available == counts.Wanted
		return status.CurrentNumberScheduled+status.NumberMisscheduled == pods &&
			(status.CurrentNumberScheduled < counts.Wanted || isSurging)
	default:
		return false
	}
}

// isLiftedBy reports whether a refusal comes of a webhook that the snapshot has, and that a new pod no longer meets.
func (r refusal) isLiftedBy(before []*webhook, path *admissionPath) bool {
	isNamed := func(w *webhook) bool { return w.name == r.webhookName() }
	return slices.ContainsFunc(before, isNamed) && !slices.ContainsFunc(path.webhooks(), isNamed)
}

// describe returns a clause that says what is known of the refusal.
func (r refusal) describe() string {
	if r == unexplainedRefusal {
		return "its controller does not create them"
	}
	return "it says: " + strings.TrimRight(string(r), ". \n")
}

// mayLift reports whether the manifests change something that a refusal may depend on. A webhook's refusal stays
// for as long as the webhook is called: see isLiftedBy.
func (c *change) mayLift(r refusal, namespace string) bool {
	if r.webhookName() != "" {
		return false
	}
	kind, isBuiltIn := r.cause()
	if !isBuiltIn {
		// A policy's binding selects namespaces by their labels.
		kind = cluster.KindNamespace
	}
	return slices.ContainsFunc(c.edits, func(e edit) bool {
		switch {
		case cluster.KindOf(e.APIObject) != kind:
			return false
		case kind == cluster.KindNamespace:
			return e.GetName() == namespace && e.live != nil && !maps.Equal(e.live.GetLabels(), e.GetLabels())
		default:
			return (!kind.Namespaced() || e.GetNamespace() == namespace) && e.changesBehavior()
		}
	})
}
