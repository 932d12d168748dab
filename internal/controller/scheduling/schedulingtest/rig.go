package schedulingtest

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/controller/scheduling"
	"github.com/muster-k8s/muster/internal/controller/scheduling/config"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// Rig is a scheduler with no engine or API server around it.
type Rig struct {
	View      *cluster.View
	Scheduler *scheduling.Scheduler
	// Enqueued are the keys that the last change marked.
	Enqueued  effect.Queue
	compactor cluster.Compactor
}

// NewRig returns a scheduler with a valid configuration.
func NewRig(configuration config.Config) *Rig {
	view := cluster.NewView()
	return &Rig{View: view, Scheduler: registry.Config{Scheduler: configuration, Seed: 1}.NewScheduler(view)}
}

// Now is the time of every decision.
var Now = time.Unix(1<<31, 0)

// Put adds or replaces an object, as a watch would.
func (r *Rig) Put(object cluster.APIObject) {
	ref := cluster.RefOf(object)
	r.apply(cluster.Change{Kind: ref.Kind, Old: r.View.Get(ref), New: r.compactor.Compact(object)})
}

// Remove takes an object away.
func (r *Rig) Remove(object cluster.APIObject) {
	ref := cluster.RefOf(object)
	r.apply(cluster.Change{Kind: ref.Kind, Old: r.View.Get(ref)})
}

func (r *Rig) apply(change cluster.Change) {
	r.View.Apply(change)
	r.Enqueued = r.Enqueued[:0]
	r.Scheduler.Observe(change, &r.Enqueued)
}

// Decide has the scheduler decide about a pod that was Put.
func (r *Rig) Decide(pod *corev1.Pod) effect.Decision {
	key := cluster.Ref{Kind: cluster.KindPod, Namespace: pod.Namespace, Name: pod.Name}
	return r.Scheduler.Decide(key, controller.Input{Now: Now})
}

// Place adds a pod, and returns the node on which the scheduler assumes it, or "".
func (r *Rig) Place(pod *corev1.Pod) string {
	r.Put(pod)
	return BoundTo(r.Decide(pod))
}

// BoundTo returns the node that a decision binds its pod to, or "".
func BoundTo(decision effect.Decision) string {
	for _, stage := range decision.Stages {
		if stage[0].Verb == effect.VerbBind {
			return stage[0].Node
		}
	}
	return ""
}
