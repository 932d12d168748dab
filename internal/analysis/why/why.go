// Package why explains what an object is stuck on. It runs the deciders and the scheduler
// on a view of a cluster, writes nothing, and follows each chain of causes to its end.
package why

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/controller/scheduling"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// Event is something that was said about an object.
type Event struct {
	Warning         bool
	Reason, Message string
	At              time.Time
}

// Details has what a view leaves out. It is asked about only a few objects.
type Details interface {
	// Whole returns an object as it is stored, or nil.
	Whole(cluster.Ref) cluster.APIObject
	// Events are oldest first.
	Events(cluster.Object) []Event
}

// Explainer explains the objects of one cluster at one moment.
type Explainer struct {
	View    *cluster.View
	Details Details
	Now     time.Time
	// ManagedBy is what Muster runs there, and Config has the scheduler's configuration.
	ManagedBy registry.ManagedBy
	Config    registry.Config
	// Partial is set if the view lacks something that placement depends on.
	Partial bool
	// Final is set if nothing more will happen, as at the end of a simulation, so that no one needs more time.
	Final bool
	// Flags ends the commands that are suggested for an object.
	Flags func(cluster.Ref) string

	deciders map[deciderKey]controller.Controller
}

// deciderKey names a controller, and says whether it is to behave as stock's does or as Muster's.
type deciderKey struct {
	name  registry.Name
	stock bool
}

// reactionTime is how long a controller, a scheduler or a kubelet may take to react.
const reactionTime = 30 * time.Second

func (e *Explainer) recent(t time.Time) bool { return e.stateAfter(t, reactionTime) == Progressing }

func (e *Explainer) command(verb string, ref cluster.Ref) string {
	return fmt.Sprintf(`"%s %s%s"`, verb, ref, e.Flags(ref))
}

// decider returns a controller that has been shown the cluster as the engine would show it.
func (e *Explainer) decider(key deciderKey) controller.Controller {
	if c, built := e.deciders[key]; built {
		return c
	}
	managedBy := e.ManagedBy
	if key.stock {
		managedBy = registry.ManagedBy{}
	}
	view := cluster.NewView()
	c := managedBy.Build(key.name, view, e.Config)
	controller.Replay(c, view, e.View, e.Now)
	if e.deciders == nil {
		e.deciders = map[deciderKey]controller.Controller{}
	}
	e.deciders[key] = c
	return c
}

func (e *Explainer) scheduler() *scheduling.Scheduler {
	key := deciderKey{name: registry.Scheduler, stock: !e.ManagedBy.Runs(registry.Scheduler)}
	return e.decider(key).(*scheduling.Scheduler)
}

// decide returns what a workload's controller would do about it now.
func (e *Explainer) decide(object cluster.APIObject) effect.Decision {
	ref := cluster.RefOf(object)
	key := deciderKey{name: registry.ControllerFor(ref.Kind), stock: !e.ManagedBy.Manages(object)}
	return e.decider(key).Decide(ref, controller.Input{Now: e.Now, Rand: rand.New(rand.NewPCG(0, 0))})
}

// Survey explains all that is not fine in a namespace or, for "", in the whole cluster. The worst is first.
func (e *Explainer) Survey(namespace string) []Explanation {
	var found []Explanation
	consider := func(object cluster.Object) {
		if namespace == "" || object.GetNamespace() == namespace {
			if x := e.Explain(object); x.State != Fine {
				found = append(found, x)
			}
		}
	}
	for _, object := range workload.All(e.View) {
		consider(object)
	}
	for _, rs := range e.View.ReplicaSets.All() {
		if !cluster.KindDeployment.MatchesOwner(cluster.ControllerOf(rs)) {
			consider(rs)
		}
	}
	for _, node := range e.View.Nodes.All() {
		if node.Spec.Unschedulable || e.nodeDown(node) != nil {
			consider(node)
		}
	}
	found = append(found, e.surveyOtherPods(namespace)...)
	slices.SortStableFunc(found, func(a, b Explanation) int { return cmp.Compare(b.State, a.State) })
	return found
}

// surveyOtherPods covers the pods of no workload. Those of one owner, a Job say, that share a cause are told of once.
func (e *Explainer) surveyOtherPods(namespace string) []Explanation {
	var found []Explanation
	told := map[string]int{}
	for _, pod := range e.View.Pods.All() {
		owner := cluster.ControllerOf(pod)
		if namespace != "" && pod.GetNamespace() != namespace || e.ownerOf(pod) != nil || pod.Active() && pod.Ready || pod.Finished() && pod.Deletion == nil {
			continue
		}
		key := string(pod.UID)
		if owner != nil {
			key = fmt.Sprint(owner.UID, e.symptomsOf(pod))
		}
		if i, seen := told[key]; seen {
			found[i].SimilarPods = append(found[i].SimilarPods, pod.Name)
		} else if x := e.explainPod(pod); x.State != Fine {
			told[key], found = len(found), append(found, x)
		}
	}
	return found
}

// ownerOf returns the pod's ReplicaSet, StatefulSet or DaemonSet, or nil.
func (e *Explainer) ownerOf(pod *cluster.Pod) cluster.Object {
	owner := cluster.ControllerOf(pod)
	for _, kind := range []cluster.Kind{cluster.KindReplicaSet, cluster.KindStatefulSet, cluster.KindDaemonSet} {
		if kind.MatchesOwner(owner) {
			return e.View.Get(cluster.Ref{Kind: kind, Namespace: pod.GetNamespace(), Name: owner.Name})
		}
	}
	return nil
}

// lastWarning returns the latest warning about an object with one of the reasons, or nil.
func (e *Explainer) lastWarning(object cluster.Object, reasons ...string) *Event {
	for _, event := range slices.Backward(e.Details.Events(object)) {
		if event.Warning && slices.Contains(reasons, event.Reason) {
			return &event
		}
	}
	return nil
}

// unknownCause owns up, and shows the latest events.
func (e *Explainer) unknownCause(object cluster.Object) *Finding {
	events := e.Details.Events(object)
	if len(events) == 0 {
		return stuck(Unknown, "the cause is not known, and there are no events about it")
	}
	f := stuck(Unknown, "the cause is not known; the latest events are:")
	for _, event := range events[max(len(events)-3, 0):] {
		f.Notes = append(f.Notes, fmt.Sprintf("%s ago, %s: %s", ago(event.At, e.Now), event.Reason, event.Message))
	}
	return f
}
