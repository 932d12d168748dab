package plan_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/muster-k8s/muster/internal/analysis/plan"
	"github.com/muster-k8s/muster/internal/analysis/why"
	"github.com/muster-k8s/muster/internal/testing/transcript"
)

// neverFinishing are options with which no workload can finish. Node node-1 has a NoExecute taint.
var neverFinishing = []string{
	"pod.nodeName=node-0 cpu=100",
	"outcome=rejected",
	"outcome=failed",
	"outcome=crash-loop",
	"pod.nodeName=node-1 pod.tolerations=[{key: gpu, operator: Exists, effect: NoExecute, tolerationSeconds: 0}]",
	"pod.nodeName=node-1 pod.tolerations=[{key: gpu, operator: Exists, effect: NoExecute, tolerationSeconds: 1}] stop-after=1s",
	"spec.selector.matchExpressions=[{key: controller-revision-hash, operator: DoesNotExist}, " +
		"{key: pod-template-hash, operator: DoesNotExist}]",
}

// drawEndless returns a workload, with its options, that never finishes.
func drawEndless(t *rapid.T, name string, replicas ...int) string {
	kind := rapid.SampledFrom([]string{"deploy", "sts", "ds"}).Draw(t, "kind")
	options := rapid.SampledFrom(neverFinishing).Draw(t, "options")
	if kind == "ds" {
		return fmt.Sprintf("ds/%s %s", name, options)
	}
	if kind == "sts" {
		options += " policy=" + rapid.SampledFrom([]string{"OrderedReady", "Parallel"}).Draw(t, "policy")
	} else {
		options += " maxSurge=" + rapid.SampledFrom([]string{"1", "2147483647", "2000000000%"}).Draw(t, "maxSurge")
	}
	return fmt.Sprintf("%s/%s replicas=%d %s", kind, name, rapid.SampledFrom(replicas).Draw(t, "replicas"), options)
}

// A workload that never finishes may be in the snapshot or in the change. The plan must end without using up its
// work, call that workload stuck or already broken, and see a healthy workload through.
func TestAPlanEndsWhateverItsWorkloadsDo(t *testing.T) {
	transcript.Check(t, 30, func(t *rapid.T, s *transcript.Session, run transcript.RunFunc) {
		run("nodes 3 cpu=4 pods=20\napply node/node-1 spec.taints=[{key: gpu, effect: NoExecute}]")
		run("apply web pod.nodeName=node-2\nsettle quiet")
		// The cluster's own controllers never see this workload, since they would not finish with it either.
		run("apply %s", drawEndless(t, "existing", 1, 3, 2_000_000_000, 2_147_483_647))
		run("propose %s\npropose web pod.nodeName=node-2 image=v2 maxSurge=0 maxUnavailable=1", drawEndless(t, "proposed", 1, 3))
		flags := []string{"--tries=1", "--horizon=" + rapid.SampledFrom([]string{"168h", "2000000h"}).Draw(t, "horizon")}
		flags = append(flags, rapid.SampledFrom([][]string{nil, {"--muster"}, {"--drain=node-0"}}).Draw(t, "flags")...)
		report, err := s.Plan(flags...)
		if err != nil {
			t.Fatal(err)
		}
		stuck := stuckNames(report)
		isExisting := func(broken why.Explanation) bool { return broken.Name == "existing" }
		switch {
		case !slices.Contains(stuck, "proposed"):
			t.Fatalf("the proposed workload is not stuck:\n%s", report.Text(0))
		case !slices.Contains(stuck, "existing") && !slices.ContainsFunc(report.AlreadyBroken, isExisting):
			t.Fatalf("the existing workload passes for healthy:\n%s", report.Text(0))
		case isCutOff(report) || strings.Contains(report.Text(0), "the plan has stopped this controller"):
			t.Fatalf("the report does not give the cause:\n%s", report.Text(0))
		}
	})
}

func isCutOff(report *plan.Report) bool {
	return slices.ContainsFunc(report.Warnings, func(warning plan.Remark) bool { return warning.Code == plan.CutOff })
}

// A controller retries a refused pod every minute for the whole of the pause, so no limit on pods ends this plan.
func TestAPlanThatReachesItsLimitOfWorkSaysSo(t *testing.T) {
	session := transcript.NewSession(1)
	_, err := session.Run(`
nodes 1
apply web replicas=2
settle
propose web replicas=2 image=v2 steps="1, pause 1000000h"
propose refused pod.priorityClassName=missing`)
	if err != nil {
		t.Fatal(err)
	}
	report, err := session.Plan("--muster", "--tries=1", "--horizon=2000000h")
	if err != nil {
		t.Fatal(err)
	}
	output := report.Text(0)
	if !report.Has("incomplete") {
		t.Error("--fail-on incomplete would let the plan pass")
	}
	if !isCutOff(report) || report.Settled || !slices.Contains(stuckNames(report), "web") || strings.Contains(output, "--horizon") {
		t.Errorf("the report does not say that the rollout was cut off:\n%s", output)
	}
}
