package plan

import (
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/muster-k8s/muster/internal/analysis/why"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/engine"
)

// maxNewRevisions is how many ControllerRevisions a workload may try to create in one simulation. A change needs one.
const maxNewRevisions = 20

// revisionLimiter stops a controller whose selector rules out the hash label of its own ControllerRevisions. It would
// release each revision and create another, without ever creating the pods that the podLimiter counts.
type revisionLimiter struct {
	simulation *simulation
	// creates counts the attempts of each workload.
	creates map[*workloadStats]int
}

func (l *revisionLimiter) fork(s *simulation) *revisionLimiter {
	fork := &revisionLimiter{simulation: s, creates: map[*workloadStats]int{}}
	for workload, creates := range l.creates {
		fork.creates[s.workloads.own(workload)] = creates
	}
	return fork
}

// intercept is the simulation's sim.Network.Intercept.
func (l *revisionLimiter) intercept(request *engine.Request, send func() engine.Result) engine.Result {
	if request.Verb != effect.VerbCreate || request.Ref.Kind != cluster.KindControllerRevision {
		return send()
	}
	workload := l.simulation.workloads.of(request.Object)
	l.creates[workload]++
	if workload == nil || l.creates[workload] <= maxNewRevisions {
		return send()
	}
	return engine.Result{Err: apierrors.NewForbidden(request.Ref.Kind.GroupResource(), request.Ref.Name, errControllerStopped)}
}

func (l *revisionLimiter) addToReport(report *Report) {
	for workload, creates := range l.creates {
		if workload == nil || creates <= maxNewRevisions {
			continue
		}
		l.simulation.blameEndlessController(report, workload.ref, func(summary string) why.Explanation {
			return why.StuckExplanation(workload.ref, summary, why.Churn,
				"its selector rules out the label with the hash of its revision, so it releases all that it creates, without end",
				fixSelector)
		})
	}
}
