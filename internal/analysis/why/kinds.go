package why

import (
	"fmt"

	"github.com/muster-k8s/muster/internal/analysis/status"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// explainFunc explains an object of one particular kind.
type explainFunc func(*Explainer, cluster.Object) Explanation

// explainers has an entry for each kind that Explain accepts.
var explainers = []struct {
	kind    cluster.Kind
	explain explainFunc
	// unlisted leaves the kind out of Kinds, so that only other packages, such as plan, can ask about it.
	unlisted bool
}{
	{kind: cluster.KindDeployment, explain: withRollout((*Explainer).deploymentCauses)},
	{kind: cluster.KindReplicaSet, explain: typed((*Explainer).explainReplicaSet)},
	{kind: cluster.KindReplicationController, explain: typed((*Explainer).explainReplicationController), unlisted: true},
	{kind: cluster.KindStatefulSet, explain: withRollout((*Explainer).statefulSetCauses)},
	{kind: cluster.KindDaemonSet, explain: withRollout((*Explainer).daemonSetCauses)},
	{kind: cluster.KindPod, explain: typed((*Explainer).explainPod)},
	{kind: cluster.KindNode, explain: typed((*Explainer).explainNode)},
}

// Kinds are the kinds that a user can ask "muster why" about, in the order in which its messages list them.
var Kinds = listedKinds()

func listedKinds() []cluster.Kind {
	var kinds []cluster.Kind
	for _, entry := range explainers {
		if !entry.unlisted {
			kinds = append(kinds, entry.kind)
		}
	}
	return kinds
}

// Explain explains one object of the view. It panics unless the object is of one of the Kinds, or is a
// ReplicationController.
func (e *Explainer) Explain(object cluster.Object) Explanation {
	kind := cluster.KindOf(object)
	for _, entry := range explainers {
		if entry.kind == kind {
			return e.collectUnread(func() Explanation { return entry.explain(e, object) })
		}
	}
	panic(fmt.Sprintf("why has no explainer for %T", object))
}

// typed makes an explainFunc from a method that takes the type in which the view stores the kind.
func typed[T cluster.Object](explain func(*Explainer, T) Explanation) explainFunc {
	return func(e *Explainer, object cluster.Object) Explanation { return explain(e, object.(T)) }
}

// withRollout makes the explainFunc for a kind of workload that has rollouts. The method finds the causes that are
// particular to the kind, and explainWorkload adds those that all rollouts share.
func withRollout(findCauses func(*Explainer, *status.Report) []*Finding) explainFunc {
	return func(e *Explainer, object cluster.Object) Explanation {
		report := status.Of(e.View, object.(cluster.APIObject), e.Now)
		return e.explainWorkload(&report, findCauses(e, &report))
	}
}
