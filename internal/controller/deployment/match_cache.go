package deployment

import (
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-k8s/muster/internal/controller/workload"
)

// matchCache keeps the costly answers that hold for one generation of a Deployment.
type matchCache struct {
	deployment  *appsv1.Deployment
	selects     func(*appsv1.ReplicaSet) bool
	comparisons map[types.UID]templateComparison
}

// templateComparison is whether one generation of a ReplicaSet has the Deployment's template.
type templateComparison struct {
	generation int64
	same       bool
}

func (c *Controller) matchCacheFor(d *appsv1.Deployment) *matchCache {
	m := c.matchCaches[d.UID]
	if m == nil || m.deployment.Generation != d.Generation {
		m = &matchCache{selects: workload.Selects[*appsv1.ReplicaSet](selectorOf(d)), comparisons: map[types.UID]templateComparison{}}
		c.matchCaches[d.UID] = m
	}
	m.deployment = d
	return m
}

func (m *matchCache) hasTemplate(rs *appsv1.ReplicaSet) bool {
	c, known := m.comparisons[rs.UID]
	if !known || c.generation != rs.Generation {
		c = templateComparison{rs.Generation, sameTemplate(&rs.Spec.Template, &m.deployment.Spec.Template)}
		m.comparisons[rs.UID] = c
	}
	return c.same
}

// sameTemplate compares by content, the hash label aside.
func sameTemplate(a, b *corev1.PodTemplateSpec) bool {
	unlabelled := func(template corev1.PodTemplateSpec) *corev1.PodTemplateSpec {
		template.Labels = maps.Clone(template.Labels)
		delete(template.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
		return &template
	}
	return workload.SameTemplate(unlabelled(*a), unlabelled(*b))
}
