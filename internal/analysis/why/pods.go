package why

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/text"
)

const (
	// maxExamined is how many pods of one workload are looked into, and maxCauses how many causes a group shows.
	maxExamined = 25
	maxCauses   = 3
)

// podProblem is a finding about a pod that is yet to be given its subject.
type podProblem struct {
	*Finding
	// one and many follow "its pod" and "its pods".
	one, many string
}

func newPodProblem(code Code, state State, since time.Time, one, many string, causes ...*Finding) *podProblem {
	return &podProblem{(&Finding{Code: code, state: state, since: since}).because(causes...), one, many}
}

// symptoms are alike for pods that can be taken to have one cause.
type symptoms struct {
	phase                    corev1.PodPhase
	bound, deleted, ready    bool
	waiting, unplaced, fault string
	// node is set if it is down, or is the only one that the pod may go to.
	node string
	// volumes is set for a pod that has claims of its own.
	volumes string
}

func (e *Explainer) symptomsOf(pod *cluster.Pod) symptoms {
	s := symptoms{phase: pod.Phase, bound: pod.NodeName != "", deleted: pod.Deletion != nil, ready: pod.Ready, waiting: pod.WaitingReason, fault: pod.Failure}
	if pod.Unscheduled != nil {
		s.unplaced = pod.Unscheduled.Reason
	}
	if node := e.View.Node(pod.NodeName); node != nil && e.nodeDown(node) != nil {
		s.node = node.Name
	}
	if !s.bound {
		s.node = pod.PinnedTo
		for i := range pod.Spec().Volumes {
			s.volumes += cluster.ClaimName(&pod.Spec().Volumes[i]) + " "
		}
	}
	return s
}

// explainPods explains those that are not available, and groups them by what is wrong.
func (e *Explainer) explainPods(all []*cluster.Pod, age string, minReadySeconds int32) []*Finding {
	availability := workload.NewAvailability(minReadySeconds, e.Now)
	unwell := slices.DeleteFunc(slices.Clone(all), func(pod *cluster.Pod) bool { return pod.Active() && availability.Of(pod) })
	slices.SortFunc(unwell, cluster.ByAge)

	var groups []*podProblem
	bySymptoms := map[symptoms]*podProblem{}
	for _, pod := range unwell {
		key := e.symptomsOf(pod)
		if len(bySymptoms) >= maxExamined {
			key.node, key.volumes = "", ""
		}
		group, examined := bySymptoms[key]
		if !examined {
			group = mergeProblem(&groups, e.examine(pod))
			bySymptoms[key] = group
		}
		if group != nil {
			group.Pods = append(group.Pods, pod.Name)
		}
	}
	findings := make([]*Finding, len(groups))
	for i, group := range groups {
		group.Text = fmt.Sprintf("its %spod %s %s", age, group.Pods[0], group.one)
		if count := len(group.Pods); count > 1 {
			group.Text = fmt.Sprintf("%d of its %spods %s (%s)", count, age, group.many, text.List(group.Pods))
		}
		findings[i] = group.Finding
	}
	return findings
}

// mergeProblem adds a trouble to the group that it is like, or to the list, and returns its group.
func mergeProblem(groups *[]*podProblem, t *podProblem) *podProblem {
	if t == nil {
		return nil
	}
	i := slices.IndexFunc(*groups, func(group *podProblem) bool { return group.one == t.one && group.state == t.state })
	if i < 0 {
		*groups = append(*groups, t)
		return t
	}
	group := (*groups)[i]
	for _, cause := range t.Causes {
		if len(group.Causes) < maxCauses && !slices.ContainsFunc(group.Causes, func(known *Finding) bool { return known.Text == cause.Text }) {
			group.Causes = append(group.Causes, cause)
		}
	}
	return group
}

func (e *Explainer) explainPod(pod *cluster.Pod) Explanation {
	if pod.Active() && pod.Ready {
		return newExplanation(pod.Ref(), "it is ready, on "+pod.NodeName)
	}
	t := e.examine(pod)
	if t == nil {
		return newExplanation(pod.Ref(), "it has finished")
	}
	x := newExplanation(pod.Ref(), "it "+t.one, t.Finding)
	x.Causes = t.Causes
	return x
}

// examine returns what is wrong with a pod that is not available, or nil if it has done its work.
func (e *Explainer) examine(pod *cluster.Pod) *podProblem {
	var down *Finding
	if node := e.View.Node(pod.NodeName); node != nil {
		down = e.nodeDown(node)
	}
	switch {
	case pod.Deletion != nil:
		return e.examineDeleted(pod, down)
	case pod.Phase == corev1.PodSucceeded:
		return nil
	case pod.Phase == corev1.PodFailed:
		return newPodProblem(PodFailed, Stuck, pod.Created.Time(), "has failed", "have failed", e.explainFailedPod(pod))
	case pod.NodeName == "":
		return e.examineUnscheduled(pod)
	case e.View.Node(pod.NodeName) == nil && !e.Partial:
		return newPodProblem(NoNodes, Stuck, pod.Created.Time(), "has no node", "have no node", stuck(NoNodes, "there is no node "+pod.NodeName, "correct spec.nodeName"))
	case down != nil:
		return newPodProblem(NodeDown, Stuck, down.since, "is on a node that is down", "are on nodes that are down", down)
	case pod.Ready:
		return newPodProblem(Starting, Progressing, time.Time{}, "is ready, but not yet for minReadySeconds", "are ready, but not yet for minReadySeconds")
	}
	return e.examineContainers(pod)
}

func (e *Explainer) examineDeleted(pod *cluster.Pod, down *Finding) *podProblem {
	const one, many = "cannot finish terminating", "cannot finish terminating"
	asked := pod.Deletion.Deadline.Add(-pod.Deletion.Grace)
	var held *Finding
	if whole := e.Details.Whole(pod.Ref()); whole != nil && len(whole.GetFinalizers()) > 0 {
		held = e.explainDeletion(whole)
	}
	switch {
	case down != nil && !pod.Finished():
		down.Notes = append(down.Notes, "so nothing confirms that its containers have stopped")
		down.fixes = []string{"bring " + pod.NodeName + " back", "delete that node once you are sure that it is off"}
		return newPodProblem(Terminating, Stuck, asked, one, many, down)
	case held != nil && (pod.Finished() || !pod.Deletion.Deadline.After(e.Now)):
		return newPodProblem(Terminating, Stuck, asked, one, many, held)
	case e.recent(pod.Deletion.Deadline.Time):
		return newPodProblem(Terminating, Progressing, asked, "is terminating", "are terminating")
	}
	return newPodProblem(Terminating, Stuck, asked, one, many, e.unknownCause(pod))
}
