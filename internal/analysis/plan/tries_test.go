package plan_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-k8s/muster/internal/analysis/plan"
	"github.com/muster-k8s/muster/internal/manifest"
	"github.com/muster-k8s/muster/internal/testing/transcript"
)

func TestAReportDoesNotDependOnTheNumberOfCores(t *testing.T) {
	manifests, err := manifest.Parse("release", strings.NewReader(release))
	if err != nil {
		t.Fatal(err)
	}
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	render := func(cores int) string {
		runtime.GOMAXPROCS(cores)
		report, err := newUntidyBaseline(t, 6).Run(t.Context(), plan.Scenario{Manifests: manifests, LoseZones: []string{"zone-b"}})
		if err != nil {
			t.Fatal(err)
		}
		return renderAllFormats(t, report)
	}
	if diff := cmp.Diff(render(1), render(4)); diff != "" {
		t.Errorf("-one core +four:\n%s", diff)
	}
}

func TestFurtherTriesAreLeftOutOnlyIfTheyWouldAgree(t *testing.T) {
	const zoneSpread = "pod.topologySpreadConstraints=[{maxSkew: 1, topologyKey: topology.kubernetes.io/zone, " +
		"whenUnsatisfiable: DoNotSchedule, nodeTaintsPolicy: Honor, labelSelector: {}}]"
	for _, test := range []struct {
		name, workloads string
		needsOneTry     bool
	}{
		{"plenty of room", "apply web replicas=30\napply ds/agent", true},
		{"something is broken already", "apply web replicas=30\napply huge cpu=100", true},
		{"few nodes have room", "apply web replicas=90 cpu=3", false},
		{"a pod can rule out a zone", "apply web replicas=30 " + zoneSpread, false},
		{"a quota", "apply web replicas=30\napply quota/all spec.hard={pods: 100}", false},
	} {
		t.Run(test.name, func(t *testing.T) {
			session := transcript.NewSession(1)
			if _, err := session.Run("nodes 165 cpu=4\n" + test.workloads + "\nsettle"); err != nil {
				t.Fatal(err)
			}
			lastTry := 0
			run := func(tries int) *plan.Report {
				start, err := session.Snapshot()
				if err != nil {
					t.Fatal(err)
				}
				request := newRequest(start)
				request.Tries = tries
				request.Progress = func(try int, _ time.Duration) { lastTry = max(lastTry, try) }
				report, err := plan.NewBaseline(request).Run(t.Context(), plan.Scenario{LoseZones: []string{"zone-b"}})
				if err != nil {
					t.Fatal(err)
				}
				return report
			}
			byDefault := run(0)
			if (lastTry == 1) != test.needsOneTry {
				t.Fatalf("the plan reached try %d", lastTry)
			}
			if !test.needsOneTry {
				return
			}
			verdicts := func(report *plan.Report) string {
				all := fmt.Sprint(report.Verdict)
				for _, w := range report.Workloads {
					all += fmt.Sprint(" ", w.Name, w.Outcome, w.Downtime, w.EndAvailable)
				}
				return all
			}
			if got, want := verdicts(byDefault), verdicts(run(8)); got != want {
				t.Errorf("one try gives %s, and eight give %s", got, want)
			}
		})
	}
}
