package headroom_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/muster-k8s/muster/internal/analysis/why"
	"github.com/muster-k8s/muster/internal/testing/browser"
	"github.com/muster-k8s/muster/internal/testing/transcript"
)

// For like pods on like nodes, the figure is a matter of arithmetic.
func TestTheFigureIsWhatNodesDaemonSetsQuotasAndLimitsLeave(t *testing.T) {
	limits := map[why.Code]bool{}
	transcript.Check(t, 60, func(t *rapid.T, s *transcript.Session, run transcript.RunFunc) {
		nodes := rapid.IntRange(1, 4).Draw(t, "nodes")
		daemonMilliCPU := rapid.IntRange(0, 900).Draw(t, "daemon")
		podMilliCPU := rapid.IntRange(200, 3000).Draw(t, "pod")
		kind := rapid.SampledFrom([]string{"deploy", "sts"}).Draw(t, "kind")
		run("nodes %d cpu=4\napply ds/agent metadata.namespace=system cpu=%dm\nsettle quiet", nodes, daemonMilliCPU)
		run("apply %s/web cpu=%dm\nsettle quiet", kind, podMilliCPU)

		var flags []string
		mostNodes, limitedBy := nodes+rapid.IntRange(0, 5).Draw(t, "extra"), why.AutoscalerLimit
		switch rapid.IntRange(0, 2).Draw(t, "autoscaler") {
		case 0:
			mostNodes, limitedBy = nodes, why.NoRoom
		case 1:
			flags = append(flags, fmt.Sprint("--node-group=kubernetes.io/os=linux:", mostNodes))
		case 2:
			run("apply node labels={karpenter.sh/nodepool: default}\napply nodepool/default spec.limits={cpu: %d}", 4*mostNodes)
		}
		perNode := (4000 - daemonMilliCPU) / podMilliCPU
		mostPods := mostNodes * perNode
		if quota := rapid.IntRange(1, 40).Draw(t, "quota"); rapid.Bool().Draw(t, "hasQuota") {
			run(`apply quota/pods spec.hard={pods: "%d"}`, quota)
			if quota <= mostPods {
				mostPods, limitedBy = quota, why.QuotaExceeded
			}
		}

		report, err := s.Headroom(append(flags, "--tries=1")...)
		if err != nil {
			t.Fatal(err)
		}
		got := report.Workloads[0]
		inFreeRoom := min(mostPods, nodes*perNode) - 1
		addedNodes := max((mostPods+perNode-1)/perNode-nodes, 0)
		if got.More != mostPods-1 || got.LimitedBy != limitedBy || got.InFreeRoom != inFreeRoom || got.AddedNodes != addedNodes {
			t.Fatalf("want %d more, of which %d in the free room, %d new nodes and %s:\n%s",
				mostPods-1, inFreeRoom, addedNodes, limitedBy, report.Text(0))
		}
		limits[limitedBy] = true
	})
	if len(limits) != 3 {
		t.Errorf("the clusters meet only these limits: %v", limits)
	}
}

func TestEveryFormatKeepsFreeTextAsTextAndTheBarsAreToScale(t *testing.T) {
	session := transcript.NewSession(1)
	quoted, _ := json.Marshal(browser.Hostile)
	_, err := session.Run(fmt.Sprintf("nodes 1 cpu=4 memory=4Gi pods=10\napply node labels={pool: %s}\n"+
		"apply web cpu=1 memory=2Gi\nsettle quiet", quoted))
	if err != nil {
		t.Fatal(err)
	}
	report, err := session.Headroom()
	if err != nil {
		t.Fatal(err)
	}
	if text := report.Text(0); strings.Contains(text, "\x1b") || !strings.Contains(text, `\x1b[2J`) {
		t.Errorf("the text is:\n%s", text)
	}
	if markdown := report.Markdown(); strings.Contains(markdown, "<script>") || !strings.Contains(markdown, `\<script\>`) {
		t.Errorf("the Markdown is:\n%s", markdown)
	}

	var page bytes.Buffer
	if err := report.HTML(&page); err != nil {
		t.Fatal(err)
	}
	const measurements = `percents: all(".bar div").map(part => Math.round(100 * part.offsetWidth / part.parentNode.offsetWidth)),`
	type measuredPage struct {
		browser.Page
		Percents []int
	}
	for _, windowSize := range browser.WindowSizes {
		got := browser.Measure[measuredPage](t, page.String(), windowSize, measurements)
		got.CheckHostile(t)
		// These are the node's CPU, memory and pods, and then the replica that runs, the one that would, and no other.
		if want := []int{25, 50, 10, 50, 50, 0}; !slices.Equal(got.Percents, want) {
			t.Errorf("at %s, the bars are %v, want %v", windowSize, got.Percents, want)
		}
	}
}
