package status

import (
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-k8s/muster/internal/controller/rollout"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// reportWithProgress reports on a Deployment of four pods, of which one is new. The fields are added to the JSON
// of the progress on its newest ReplicaSet. If they are "", that ReplicaSet has no progress.
func reportWithProgress(fields string) Report {
	deployment := &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "default", Name: "web", UID: "web",
			Annotations: map[string]string{rollout.StepsAnnotation: "1, pause, pause 1m"},
		},
		Spec:   appsv1.DeploymentSpec{Replicas: new(int32(4))},
		Status: appsv1.DeploymentStatus{Replicas: 4, UpdatedReplicas: 1, AvailableReplicas: 4},
	}
	annotations := map[string]string{"deployment.kubernetes.io/revision": "2"}
	if fields != "" {
		annotations[rollout.StatusPrefix+"progress"] = `{"version":1,"uid":"web-2","revision":2,"stable":"web-1",` +
			`"steps":["1","pause","pause 1m"],"count":1,"most":1,` + fields + `}`
	}
	view := cluster.NewView()
	rs := &appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{
		Namespace: "default", Name: "web-2", UID: "web-2", Annotations: annotations,
		OwnerReferences: []metav1.OwnerReference{workload.ControllerRef(deployment)},
	}}
	view.Add(rs)
	if progress, _ := rollout.ProgressOf(rollout.Revision{APIObject: rs, Number: 2}); progress != nil {
		deployment.Status.Conditions = []appsv1.DeploymentCondition{{Type: rollout.ConditionType, Message: progress.Summary()}}
	}
	return Of(view, deployment, time.Time{})
}

const (
	inPause    = `"reached":true,"pausedAt":"2025-01-01T00:00:00Z"`
	hasCrashed = `"failure":{"cause":"CrashLoop","detail":"it crashes"}`
)

func TestStatusFollowsTheStoredProgress(t *testing.T) {
	for _, test := range []struct {
		fields string
		phase  rollout.Phase
		reason rollout.Reason
		step   int
		action rollout.Action
	}{
		{"", rollout.Untracked, rollout.ReasonProgressing, 0, rollout.NoAction},
		{`"step":0`, rollout.Stepping, rollout.ReasonStepping, 1, rollout.NoAction},
		{`"step":1,` + inPause, rollout.AwaitingPromote, rollout.ReasonPaused, 2, rollout.ActionPromote},
		{`"step":2,` + inPause, rollout.AwaitingTime, rollout.ReasonPaused, 3, rollout.ActionPromote},
		{hasCrashed, rollout.Failing, rollout.ReasonHeld, 1, rollout.ActionInvestigate},
		{`"aborted":true,` + hasCrashed, rollout.Aborted, rollout.ReasonAborted, 1, rollout.ActionRetry},
	} {
		got := reportWithProgress(test.fields).Status
		if got.Phase != test.phase || got.Reason != test.reason || got.Step.Number != test.step || got.NextAction != test.action {
			t.Errorf("got %+v, want %+v", got, test)
		}
	}
}

func TestAReportThatIsOutOfDateSuggestsNoCommand(t *testing.T) {
	report := reportWithProgress(`"step":2,` + inPause)
	want := "muster rollout promote " + report.Ref.String() + " -n shop --revision 2 --step 3"
	if got := report.NextCommand(" -n shop"); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	report.MarkUnobserved()
	if got := report.NextCommand(""); got != "" {
		t.Errorf("got %q, want no command", got)
	}
}
