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

// specLimits are what a workload's spec asks for.
type specLimits struct {
	total, surge, unavailable int
	image                     string
	recreates                 bool
}

func scaled(amount *intstr.IntOrString, total int, roundUp bool) int {
	value, _ := intstr.GetScaledValueFromIntOrPercent(amount, total, roundUp)
	return value
}

// limitsOf reports false for an object that is no workload.
func (c *checker) limitsOf(object cluster.APIObject) (t specLimits, ok bool) {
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

// workloadBounds is what may be expected of the workloads of one name.
type workloadBounds struct {
	specLimits
	// These hold for all specs since the last rest.
	minReplicas, minAvailable, maxPods int
	stepLists                          []string
	// lostPods counts the available pods that something else than its controller has taken since then.
	lostPods int
	// scaledDown is set if it was scaled down since then, and ownershipChanged if it was made, deleted or orphaned.
	scaledDown, ownershipChanged bool
	// claimsDeletedWithSet is set once a set has been deleted whose claims go with it.
	claimsDeletedWithSet, claimsDeletedOnScaleDown bool
	// firstCondemned is the lowest ordinal that has been scaled away, and may not have gone yet.
	firstCondemned int

	// nameReused is set if a namesake came before. As in stock, a DaemonSet takes the pods of that one's first template for its own.
	nameReused bool
	// hasStableRevision is set once it has had a stable revision. Only then do releases take steps.
	hasStableRevision bool
	releases          map[string]*release
}

type release struct{ promotions, allowed int }

// observeEdit takes what the user, or the garbage collector, has done to a workload or a revision.
func (c *checker) observeEdit(old, object cluster.APIObject) {
	if key := rollout.Promote.Annotation(); old != nil && object.GetAnnotations()[key] != old.GetAnnotations()[key] {
		if l := c.boundsOf(object); l != nil && l.releases[transcript.ImageOf(object)] != nil {
			l.releases[transcript.ImageOf(object)].promotions++
			c.allow(l)
		}
	}
	t, isWorkload := c.limitsOf(object)
	if !isWorkload {
		return
	}
	l := c.bounds[cluster.RefOf(object)]
	if l != nil && old == nil {
		l.nameReused = true
	} else if l == nil {
		l = &workloadBounds{specLimits: t, minReplicas: t.total, firstCondemned: t.total}
		c.bounds[cluster.RefOf(object)] = l
	}
	if old == nil || object.GetDeletionTimestamp() != nil || ownerName(old) != "" {
		l.ownershipChanged, l.hasStableRevision, l.releases = true, false, map[string]*release{}
	}
	if set, ok := object.(*appsv1.StatefulSet); ok {
		policy := set.Spec.PersistentVolumeClaimRetentionPolicy
		l.claimsDeletedOnScaleDown = l.claimsDeletedOnScaleDown || policy.WhenScaled == appsv1.DeletePersistentVolumeClaimRetentionPolicyType
		l.claimsDeletedWithSet = l.claimsDeletedWithSet || set.DeletionTimestamp != nil && policy.WhenDeleted == appsv1.DeletePersistentVolumeClaimRetentionPolicyType
	}
	if steps := object.GetAnnotations()[rollout.StepsAnnotation]; steps != "" {
		if l.stepLists = append(l.stepLists, steps); l.hasStableRevision && t.image != l.image {
			l.releases[t.image] = &release{}
		}
	}
	l.widen(t)
	c.allow(l)
}

func (l *workloadBounds) widen(t specLimits) {
	l.scaledDown, l.firstCondemned = l.scaledDown || t.total < l.total, min(l.firstCondemned, t.total)
	l.specLimits, l.minReplicas, l.minAvailable, l.maxPods = t, min(l.minReplicas, t.total), min(l.minAvailable, t.total-t.unavailable), max(l.maxPods, t.total+t.surge)
}

// updateDaemonSetBounds follows the nodes, for DaemonSets.
func (c *checker) updateDaemonSetBounds() {
	for _, set := range c.Sim.API.List(cluster.KindDaemonSet) {
		l := c.bounds[cluster.RefOf(set)]
		t, _ := c.limitsOf(set)
		l.widen(t)
		l.scaledDown = false
		c.allow(l)
	}
}

// allow raises each release's allowance to the most that its steps, which are "A, pause, B, pause", may have come to.
func (c *checker) allow(l *workloadBounds) {
	for _, r := range l.releases {
		for _, steps := range l.stepLists {
			amounts := append(slices.DeleteFunc(strings.Split(steps, ", "), func(step string) bool { return step == "pause" }), "100%")
			for _, amount := range amounts[:min(r.promotions+1, len(amounts))] {
				if amount == "100%" {
					amount = "1000"
				}
				r.allowed = max(r.allowed, scaled(new(intstr.Parse(amount)), l.maxPods-l.surge, true))
			}
		}
	}
}

// reset forgets all that the controllers must have heard of by now.
func (l *workloadBounds) reset(c *checker, w *transcript.Workload) {
	count := w.Count("", c.Sim.Now())
	l.minReplicas, l.minAvailable, l.maxPods = l.total, l.total-l.unavailable, l.total+l.surge
	l.lostPods, l.scaledDown, l.ownershipChanged = 0, false, w.Object.GetDeletionTimestamp() != nil
	l.stepLists = l.stepLists[max(len(l.stepLists)-1, 0):]
	switch o := w.Object.(type) {
	case *appsv1.DaemonSet:
		l.minAvailable = int(o.Status.DesiredNumberScheduled) - l.unavailable
	case *appsv1.StatefulSet: // it sheds no pod while one below is unwell
		if !slices.ContainsFunc(w.Pods, func(pod *corev1.Pod) bool { return ordinalOf(pod.Name) >= l.total }) {
			l.firstCondemned = l.total
		}
	}
	l.minAvailable = min(l.minAvailable, count.Available) // one that is removed may just have become available
	l.hasStableRevision = l.hasStableRevision || count.Available > 0 && transcript.RolloutReason(w.Object) == "Complete"
}

// rootOwner returns the workload that an object belongs to, or nil.
func (c *checker) rootOwner(object cluster.APIObject) cluster.APIObject {
	owner := cluster.ControllerOf(object)
	if owner == nil {
		return object
	}
	if above := c.objects[owner.UID]; above != nil && above.APIObject != nil {
		return c.rootOwner(above.APIObject)
	}
	return nil
}

func (c *checker) boundsOf(object cluster.APIObject) *workloadBounds {
	if top := c.rootOwner(object); top != nil {
		return c.bounds[cluster.RefOf(top)]
	}
	return nil
}
