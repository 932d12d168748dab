package plan

import (
	"errors"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// policyKinds are the kinds that make up the API server's own admission policies. A snapshot does not have them.
var policyKinds = []string{
	"ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding", "MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding",
}

// judgeRefusal decides whether the refusal of a dry run will hold for the pods that a controller creates after the change.
func (c *change) judgeRefusal(b *Baseline, e edit, pod *corev1.Pod, isComplete bool, refused refusal) error {
	result := c.dryRuns.pods[cluster.RefOf(e.APIObject)]
	doubt := func(reason string) {
		result.doubt = &finding{
			code: Webhook, before: "whether the cluster admits the pods of ",
			after: ": they are taken to be admitted. A dry run was refused, but " + reason + "; " + refused.describe(),
		}
	}
	kind, isBuiltIn := refused.cause()
	switch {
	case isBuiltIn && kind == cluster.KindResourceQuota:
		// Quotas come last, and the simulation knows when they have room.
		result.validated = true
	case isBuiltIn && (!isComplete || c.mayLift(refused, pod.Namespace)):
		// The simulation has these rules, and the objects as they will be.
	case isBuiltIn:
		result.refusal = refused
	case !isComplete:
		doubt("it lacked an account or a class that the manifests create")
	case c.mayLift(refused, pod.Namespace) || refused.webhookName() == "" && c.hasManifestOf(policyKinds...):
		doubt("the manifests may change the policy")
	case cluster.KindOf(e.APIObject) == cluster.KindPod:
		result.refusal = refused
	default:
		alike, err := b.refusesRunningPodAlike(cluster.RefOf(e.APIObject), pod, refused)
		if alike {
			doubt("so was that of a pod like one that runs, so the rule may be for this user and not for the controllers")
			return nil
		}
		result.refusal = refused
		return err
	}
	return nil
}

// refusesRunningPodAlike repeats a refused dry run with a template whose pods the controllers have been allowed to
// create. If the answer is the same, it is not about the template. A policy may keep people from creating pods.
func (b *Baseline) refusesRunningPodAlike(workload cluster.Ref, tried *corev1.Pod, refused refusal) (bool, error) {
	candidates := slices.Concat(b.admitted.byWorkload[workload], b.admitted.byNamespace[workload.Namespace])
	for _, namespace := range slices.Sorted(maps.Keys(b.admitted.byNamespace)) {
		candidates = append(candidates, b.admitted.byNamespace[namespace]...)
	}
	isNamed := func(w *webhook) bool { return w.name == refused.webhookName() }
	isKnown := slices.ContainsFunc(b.admitted.webhooks, isNamed)
	i := slices.IndexFunc(candidates, func(x *example) bool {
		return x.template() != nil && (!isKnown || slices.ContainsFunc(x.path().webhooks(), isNamed))
	})
	if i < 0 {
		return false, nil
	}
	control := podOf(workloadOwning(b.start.Get, candidates[i].pod), candidates[i].template())
	addClaims(control, b.start.Get(candidates[i].workload))
	control.Name = tried.Name
	control.Namespace = tried.Namespace
	control.OwnerReferences = tried.OwnerReferences
	if candidates[i].pod.Namespace != tried.Namespace {
		control.Spec.ServiceAccountName = tried.Spec.ServiceAccountName
		control.Spec.DeprecatedServiceAccount = ""
	}
	_, _, err := b.dryRun(control, false)
	if again, isRefusal := errors.AsType[*RefusedError](err); isRefusal {
		return newRefusal(again.Error()) == refused, nil
	}
	if _, noVerdict := errors.AsType[*NoVerdictError](err); noVerdict {
		return false, nil
	}
	return false, err
}
