package why

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/muster-k8s/muster/internal/analysis/unread"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// Survey explains every object that is not Fine in a namespace, the worst first. The namespace "" stands for the
// whole cluster, including its nodes. A workload's explanation covers its ReplicaSets and pods, which are not
// listed separately.
func (e *Explainer) Survey(namespace string) []Explanation {
	var found []Explanation
	for _, object := range e.surveyCandidates() {
		if !inNamespace(object, namespace) {
			continue
		}
		explanation := e.Explain(object)
		if explanation.State != Fine {
			found = append(found, explanation)
		}
	}
	found = append(found, e.surveyOtherPods(namespace)...)
	slices.SortStableFunc(found, func(a, b Explanation) int { return cmp.Compare(b.State, a.State) })
	return found
}

// Unsurveyed returns the lists that Survey needs in order to find what is stuck in a namespace, and that could not be
// read. A survey is incomplete without them, whatever its explanations say.
func (e *Explainer) Unsurveyed(namespace string) []unread.Item {
	if gap, found := e.Gaps[cluster.KindNode]; found && namespace == "" {
		return []unread.Item{gap.Item}
	}
	return nil
}

func inNamespace(object cluster.Object, namespace string) bool {
	return namespace == "" || object.GetNamespace() == namespace
}

// surveyCandidates returns the objects other than pods that a survey examines: the workloads that have rollouts,
// the ReplicaSets that belong to no Deployment, and the nodes that are cordoned or down.
func (e *Explainer) surveyCandidates() []cluster.Object {
	var candidates []cluster.Object
	for _, object := range workload.ListWithRollouts(e.View) {
		candidates = append(candidates, object)
	}
	for _, rs := range e.View.ReplicaSets.All() {
		if !e.hasController(rs, cluster.KindDeployment) {
			candidates = append(candidates, rs)
		}
	}
	for _, node := range e.View.Nodes.All() {
		if node.Spec.Unschedulable || e.nodeDown(node) != nil {
			candidates = append(candidates, node)
		}
	}
	return candidates
}

// surveyOtherPods explains the pods that no surveyed workload covers. Pods that have the same owner, such as a Job,
// and the same symptoms share one explanation.
func (e *Explainer) surveyOtherPods(namespace string) []Explanation {
	var found []Explanation
	indexByGroup := map[string]int{}
	for _, pod := range e.View.Pods.All() {
		healthy := pod.Active() && pod.Ready
		if !inNamespace(pod, namespace) || healthy || finishedAndKept(pod) || e.hasSurveyedOwner(pod) {
			continue
		}
		group := string(pod.UID)
		if owner := cluster.ControllerOf(pod); owner != nil {
			group = fmt.Sprint(owner.UID, e.symptomsOf(pod))
		}
		if i, seen := indexByGroup[group]; seen {
			found[i].SimilarPods = append(found[i].SimilarPods, pod.Name)
			continue
		}
		var problem *podProblem
		explanation := e.collectUnread(func() Explanation {
			problem = e.examine(pod)
			return explainProblem(pod, problem)
		})
		if explanation.State == Fine {
			continue
		}
		if !problem.gone {
			indexByGroup[group] = len(found)
		}
		found = append(found, explanation)
	}
	return found
}

// hasSurveyedOwner reports whether the pod's controller is a ReplicaSet, StatefulSet or DaemonSet in the view.
func (e *Explainer) hasSurveyedOwner(pod *cluster.Pod) bool {
	return e.hasController(pod, cluster.KindReplicaSet, cluster.KindStatefulSet, cluster.KindDaemonSet)
}

// hasController reports whether the object's controller is of one of the kinds, and is in the view. One that was
// deleted and created again under the same name does not count, since its explanation does not cover the object.
func (e *Explainer) hasController(object cluster.Object, kinds ...cluster.Kind) bool {
	owner := cluster.ControllerOf(object)
	for _, kind := range kinds {
		if kind.MatchesOwner(owner) {
			found := e.View.Get(cluster.Ref{Kind: kind, Namespace: object.GetNamespace(), Name: owner.Name})
			return found != nil && found.GetUID() == owner.UID
		}
	}
	return false
}
