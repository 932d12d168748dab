package soak

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/muster-k8s/muster/internal/controller/rollout"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/testing/transcript"
)

// terms are what a workload's spec asks for.
type terms struct {
	total, surge, unavailable int
	image                     string
	recreates                 bool
}

func scaled(amount *intstr.IntOrString, total int, roundUp bool) int {
	value, _ := intstr.GetScaledValueFromIntOrPercent(amount, total, roundUp)
	return value
}

// termsOf reports false for an object that is no workload.
func (c *checker) termsOf(object cluster.APIObject) (t terms, ok bool) {
	var template *corev1.PodTemplateSpec
	switch o := object.(type) {
	case *appsv1.Deployment:
		template, t.total, t.recreates = &o.Spec.Template, int(*o.Spec.Replicas), o.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType
		if t.unavailable = t.total; !t.recreates {
			limits := o.Spec.Strategy.RollingUpdate
			t.surge, t.unavailable = scaled(limits.MaxSurge, t.total, true), scaled(limits.MaxUnavailable, t.total, false)
			if t.surge+t.unavailable == 0 {
				t.unavailable = 1
			}
		}
	case *appsv1.StatefulSet:
		template, t.total, t.unavailable = &o.Spec.Template, int(*o.Spec.Replicas), 1
		if limits := o.Spec.UpdateStrategy.RollingUpdate; limits != nil {
			t.unavailable = max(scaled(limits.MaxUnavailable, t.total, false), 1)
		}
	case *appsv1.DaemonSet:
		limits := o.Spec.UpdateStrategy.RollingUpdate
		template, t.total = &o.Spec.Template, len(c.Sim.API.List(cluster.KindNode))
		t.surge, t.unavailable = scaled(limits.MaxSurge, t.total, true), scaled(limits.MaxUnavailable, t.total, true)
	case *appsv1.ReplicaSet:
		template, t.total = &o.Spec.Template, int(*o.Spec.Replicas)
	case *corev1.ReplicationController:
		template, t.total = o.Spec.Template, int(*o.Spec.Replicas)
	default:
		return t, false
	}
	t.image = template.Spec.Containers[0].Image
	return t, cluster.ControllerOf(object) == nil
}

// ledger is what may be expected of the workloads of one name.
type ledger struct {
	terms
	// These hold for all specs since the last rest.
	fewest, floor, ceiling int
	amounts                []string
	// losses counts the available pods that something else than its controller has taken since then.
	losses int
	// shrunk is set if it was scaled down since then, and uprooted if it was made, deleted or orphaned.
	shrunk, uprooted bool
	// claimsMayGo is set once a set has been deleted whose claims go with it.
	claimsMayGo, claimsGoWhenScaled bool
	// claimsFrom is the lowest ordinal that has been scaled away, and may not have gone yet.
	claimsFrom int

	// reborn is set if a namesake came before. As in stock, a DaemonSet takes the pods of that one's first template for its own.
	reborn bool
	// proven is set once it has had a stable revision. Only then do releases take steps.
	proven   bool
	releases map[string]*release
}

type release struct{ promotions, allowed int }

// noteEdit takes what the user, or the garbage collector, has done to a workload or a revision.
func (c *checker) noteEdit(old, object cluster.APIObject) {
	if key := rollout.Promote.Annotation(); old != nil && object.GetAnnotations()[key] != old.GetAnnotations()[key] {
		if l := c.ledgerOf(object); l != nil && l.releases[transcript.ImageOf(object)] != nil {
			l.releases[transcript.ImageOf(object)].promotions++
			c.allow(l)
		}
	}
	t, isWorkload := c.termsOf(object)
	if !isWorkload {
		return
	}
	l := c.apps[cluster.RefOf(object)]
	if l != nil && old == nil {
		l.reborn = true
	} else if l == nil {
		l = &ledger{terms: t, fewest: t.total, claimsFrom: t.total}
		c.apps[cluster.RefOf(object)] = l
	}
	if old == nil || object.GetDeletionTimestamp() != nil || ownerName(old) != "" {
		l.uprooted, l.proven, l.releases = true, false, map[string]*release{}
	}
	if set, ok := object.(*appsv1.StatefulSet); ok {
		policy := set.Spec.PersistentVolumeClaimRetentionPolicy
		l.claimsGoWhenScaled = l.claimsGoWhenScaled || policy.WhenScaled == appsv1.DeletePersistentVolumeClaimRetentionPolicyType
		l.claimsMayGo = l.claimsMayGo || set.DeletionTimestamp != nil && policy.WhenDeleted == appsv1.DeletePersistentVolumeClaimRetentionPolicyType
	}
	if steps := object.GetAnnotations()[rollout.StepsAnnotation]; steps != "" {
		if l.amounts = append(l.amounts, steps); l.proven && t.image != l.image {
			l.releases[t.image] = &release{}
		}
	}
	l.widen(t)
	c.allow(l)
}

func (l *ledger) widen(t terms) {
	l.shrunk, l.claimsFrom = l.shrunk || t.total < l.total, min(l.claimsFrom, t.total)
	l.terms, l.fewest, l.floor, l.ceiling = t, min(l.fewest, t.total), min(l.floor, t.total-t.unavailable), max(l.ceiling, t.total+t.surge)
}

// noteTotals follows the nodes, for DaemonSets.
func (c *checker) noteTotals() {
	for _, set := range c.Sim.API.List(cluster.KindDaemonSet) {
		l := c.apps[cluster.RefOf(set)]
		t, _ := c.termsOf(set)
		l.widen(t)
		l.shrunk = false
		c.allow(l)
	}
}

// allow raises each release's allowance to the most that its steps, which are "A, pause, B, pause", may have come to.
func (c *checker) allow(l *ledger) {
	for _, r := range l.releases {
		for _, steps := range l.amounts {
			amounts := append(slices.DeleteFunc(strings.Split(steps, ", "), func(step string) bool { return step == "pause" }), "100%")
			for _, amount := range amounts[:min(r.promotions+1, len(amounts))] {
				if amount == "100%" {
					amount = "1000"
				}
				r.allowed = max(r.allowed, scaled(new(intstr.Parse(amount)), l.ceiling-l.surge, true))
			}
		}
	}
}

// restart forgets all that the controllers must have heard of by now.
func (l *ledger) restart(c *checker, w *transcript.Workload) {
	count := w.Count("", c.Sim.Now())
	l.fewest, l.floor, l.ceiling = l.total, l.total-l.unavailable, l.total+l.surge
	l.losses, l.shrunk, l.uprooted = 0, false, w.Object.GetDeletionTimestamp() != nil
	l.amounts = l.amounts[max(len(l.amounts)-1, 0):]
	switch o := w.Object.(type) {
	case *appsv1.DaemonSet:
		l.floor = int(o.Status.DesiredNumberScheduled) - l.unavailable
	case *appsv1.StatefulSet: // it sheds no pod while one below is unwell
		if !slices.ContainsFunc(w.Pods, func(pod *corev1.Pod) bool { return ordinalOf(pod.Name) >= l.total }) {
			l.claimsFrom = l.total
		}
	}
	l.floor = min(l.floor, count.Available) // one that is removed may just have become available
	l.proven = l.proven || count.Available > 0 && transcript.RolloutReason(w.Object) == "Complete"
}

// topOf returns the workload that an object belongs to, or nil.
func (c *checker) topOf(object cluster.APIObject) cluster.APIObject {
	owner := cluster.ControllerOf(object)
	if owner == nil {
		return object
	}
	if above := c.objects[owner.UID]; above != nil && above.APIObject != nil {
		return c.topOf(above.APIObject)
	}
	return nil
}

func (c *checker) ledgerOf(object cluster.APIObject) *ledger {
	if top := c.topOf(object); top != nil {
		return c.apps[cluster.RefOf(top)]
	}
	return nil
}
