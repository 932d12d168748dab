package deployment

import (
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-k8s/muster/internal/controller/workload"
)

// memo keeps the costly answers that hold for one generation of a Deployment.
type memo struct {
	deployment *appsv1.Deployment
	selects    func(*appsv1.ReplicaSet) bool
	compared   map[types.UID]comparison
}

// comparison is whether one generation of a ReplicaSet has the Deployment's template.
type comparison struct {
	generation int64
	same       bool
}

func (c *Controller) memoFor(d *appsv1.Deployment) *memo {
	m := c.memos[d.UID]
	if m == nil || m.deployment.Generation != d.Generation {
		m = &memo{selects: workload.Selects[*appsv1.ReplicaSet](selectorOf(d)), compared: map[types.UID]comparison{}}
		c.memos[d.UID] = m
	}
	m.deployment = d
	return m
}

func (m *memo) hasTemplate(rs *appsv1.ReplicaSet) bool {
	c, known := m.compared[rs.UID]
	if !known || c.generation != rs.Generation {
		c = comparison{rs.Generation, sameTemplate(&rs.Spec.Template, &m.deployment.Spec.Template)}
		m.compared[rs.UID] = c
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
