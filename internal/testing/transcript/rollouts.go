package transcript

import (
	"errors"
	"maps"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-k8s/muster/internal/analysis/status"
	"github.com/muster-k8s/muster/internal/controller/rollout"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// viewOf returns a view of everything in a store that is of the given kinds.
func viewOf(store Store, kinds ...cluster.Kind) *cluster.View {
	view := cluster.NewView()
	var compactor cluster.Compactor
	for _, kind := range kinds {
		for _, object := range store.List(kind) {
			view.Add(compactor.Compact(object))
		}
	}
	return view
}

func reportOn(store Store, object cluster.APIObject, now time.Time) status.Report {
	view := viewOf(store, cluster.KindReplicaSet, cluster.KindControllerRevision, cluster.KindPod)
	return status.Of(view, object, now)
}

// findOne returns ErrNoMatch unless the target matches exactly one object.
func findOne(store Store, targetWord string) (cluster.APIObject, error) {
	t, err := parseTarget(targetWord)
	if err != nil {
		return nil, err
	}
	found := t.find(store)
	if len(found) != 1 {
		return nil, ErrNoMatch
	}
	return found[0], nil
}

// rolloutCommand returns the command that does what "muster rollout VERB TARGET" does. A refusal is printed, and is
// not an error.
func rolloutCommand(verb rollout.Verb) commandFunc {
	return func(s *Session, args []string) error {
		return s.writeToAll(func(store Store) ([]effect.Write, error) {
			workload, err := findOne(store, args[0])
			if err != nil {
				return nil, err
			}
			report := reportOn(store, workload, s.Sim.Now())
			write, refusal := report.Request(verb)
			if refusal == nil {
				return []effect.Write{write}, nil
			}
			if store == Store(s.Sim.API) {
				s.printf("refused: %v", refusal)
			}
			return nil, nil
		})
	}
}

// showRollout runs "rollout TARGET", which prints what "muster rollout status --watch=false" does.
func (s *Session) showRollout(args []string) error {
	workload, err := findOne(s.Sim.API, args[0])
	if err != nil {
		return err
	}
	report := reportOn(s.Sim.API, workload, s.Sim.Now())
	painter := status.Painter{Width: 100, Now: s.Sim.Now()}
	for _, line := range painter.Paint(&report) {
		s.printf("%s", line)
	}
	return nil
}

// undo runs "undo DEPLOYMENT IMAGE". Like "kubectl rollout undo", it restores both the pod template and the
// annotations of the revision with that image.
func (s *Session) undo(args []string) error {
	return s.writeToAll(func(store Store) ([]effect.Write, error) {
		deployment, err := findOne(store, args[0])
		if err != nil {
			return nil, err
		}
		revisions := target{kind: cluster.KindReplicaSet, name: deployment.GetName() + "-" + args[1]}.find(store)
		if len(revisions) == 0 {
			return nil, errors.New("no such revision")
		}
		rs := revisions[0].(*appsv1.ReplicaSet).DeepCopy()
		delete(rs.Spec.Template.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
		maps.DeleteFunc(rs.Annotations, func(key, _ string) bool { return strings.HasPrefix(key, "deployment.kubernetes.io/") })
		changes, err := userPatch(types.JSONPatchType, []patchFields{
			{"op": "add", "path": "/spec/template", "value": rs.Spec.Template},
			{"op": "add", "path": "/metadata/annotations", "value": rs.Annotations},
		})
		return []effect.Write{effect.Patch(deployment, changes)}, err
	})
}

// RolloutReason returns the reason of the workload's MusterRollout condition, or "".
func RolloutReason(object cluster.APIObject) string { return string(rollout.ReportedOn(object).Reason) }
