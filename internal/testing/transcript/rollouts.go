package transcript

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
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
	return status.Of(viewOf(store, cluster.KindReplicaSet, cluster.KindControllerRevision, cluster.KindPod), object, now)
}

// changeWorkload makes the writes for the one workload that a target matches.
func (s *Session) changeWorkload(text string, writes func(Store, cluster.APIObject) ([]effect.Write, error)) error {
	t, err := parseTarget(text)
	if err != nil {
		return err
	}
	return s.writeToAll(func(store Store) ([]effect.Write, error) {
		found := t.find(store)
		if len(found) != 1 {
			return nil, ErrNoMatch
		}
		return writes(store, found[0])
	})
}

// requestRollout does what "muster rollout VERB" does, and prints a refusal.
func (s *Session) requestRollout(verb rollout.Verb) func([]string) error {
	return func(args []string) error {
		return s.changeWorkload(args[0], func(store Store, object cluster.APIObject) ([]effect.Write, error) {
			report := reportOn(store, object, s.Sim.Now())
			write, err := report.Request(verb)
			if err == nil {
				return []effect.Write{write}, nil
			}
			if store == Store(s.Sim.API) {
				s.printf("refused: %v", err)
			}
			return nil, nil
		})
	}
}

// showRollout prints what "muster rollout status --watch=false" does.
func (s *Session) showRollout(args []string) error {
	return s.changeWorkload(args[0], func(store Store, object cluster.APIObject) ([]effect.Write, error) {
		if store == Store(s.Sim.API) {
			report := reportOn(store, object, s.Sim.Now())
			for _, line := range (status.Painter{Width: 100, Now: s.Sim.Now()}).Paint(&report) {
				s.printf("%s", line)
			}
		}
		return nil, nil
	})
}

// undo takes a Deployment and an image. Like "kubectl rollout undo", it puts back that
// revision's template and also its annotations.
func (s *Session) undo(args []string) error {
	return s.changeWorkload(args[0], func(store Store, object cluster.APIObject) ([]effect.Write, error) {
		sets := store.List(cluster.KindReplicaSet)
		i := slices.IndexFunc(sets, func(rs cluster.APIObject) bool { return alias(rs) == fmt.Sprint(object.GetName(), "-", args[1]) })
		if i < 0 {
			return nil, errors.New("no such revision")
		}
		rs := sets[i].(*appsv1.ReplicaSet).DeepCopy()
		delete(rs.Spec.Template.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
		maps.DeleteFunc(rs.Annotations, func(key, _ string) bool { return strings.HasPrefix(key, "deployment.kubernetes.io/") })
		changes, err := userPatch(types.JSONPatchType, []patchFields{
			{"op": "add", "path": "/spec/template", "value": rs.Spec.Template},
			{"op": "add", "path": "/metadata/annotations", "value": rs.Annotations},
		})
		return []effect.Write{effect.Patch(object, changes)}, err
	})
}

// RolloutReason returns the reason of the workload's MusterRollout condition, or "".
func RolloutReason(object cluster.APIObject) string {
	conditions := reflect.ValueOf(object).Elem().FieldByName("Status").FieldByName("Conditions")
	for i := range conditions.Len() {
		if c := conditions.Index(i); c.FieldByName("Type").String() == rollout.ConditionType {
			return c.FieldByName("Reason").String()
		}
	}
	return ""
}
