package replicaset

import (
	"slices"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// scaleUp creates up to count pods with slow start: in batches of 1, 2, 4 and so on, which stop at
// the first failure.
func (c *Controller) scaleUp(d *effect.Decision, rs replicaSet, count int, in controller.Input) {
	if in.Now.Before(c.backoffs[rs.object.GetUID()].until) {
		c.waitForBackoff(d, rs)
		return
	}
	if rs.template == nil {
		return
	}
	if slices.ContainsFunc(in.Failures, func(failure *effect.Failure) bool { return !failure.Write.Independent }) {
		// A write failed in the previous reconcile. If the cause is still there, slow start will stop at the
		// first pod, so building any more would be wasted work.
		count = min(count, 1)
	}
	namer := workload.NewPodNamer(&c.view.Pods, in.Rand)
	creates := make([]effect.Write, count)
	for i := range creates {
		pod := workload.NewPod(rs.object, rs.template)
		namer.SetName(pod)
		creates[i] = workload.CreatePod(rs.object, pod)
	}
	d.SlowStart(creates)
}
