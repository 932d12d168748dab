package deployment

import (
	"math"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/controller/workload"
)

// limits holds a Deployment's spec.replicas, and its maxSurge and maxUnavailable as numbers of pods.
// Under the Recreate strategy, maxSurge and maxUnavailable are both zero.
type limits struct {
	replicas, maxSurge, maxUnavailable int
}

// limitsOf resolves percentages as the API specifies: maxSurge is rounded up, and maxUnavailable down.
func limitsOf(deployment *appsv1.Deployment) limits {
	replicas := int(ptr.Deref(deployment.Spec.Replicas, 1))
	strategy := deployment.Spec.Strategy.RollingUpdate
	if strategy == nil || usesRecreate(deployment) {
		return limits{replicas: replicas}
	}
	maxSurge := workload.ResolveIntOrPercent(strategy.MaxSurge, replicas, workload.RoundUp)
	maxUnavailable := workload.ResolveIntOrPercent(strategy.MaxUnavailable, replicas, workload.RoundDown)
	if maxSurge == 0 && maxUnavailable == 0 {
		// Rounding can make both zero, and then the rollout could neither add nor remove a pod.
		maxUnavailable = 1
	}
	return limits{replicas: replicas, maxSurge: maxSurge, maxUnavailable: min(maxUnavailable, replicas)}
}

// maxReplicas returns the most pods that maxSurge allows.
func (l limits) maxReplicas() int { return min(l.replicas+l.maxSurge, math.MaxInt32) }

// minAvailable returns the fewest available pods that maxUnavailable allows.
func (l limits) minAvailable() int { return l.replicas - l.maxUnavailable }
