// Package karpenter compares "muster plan" with the real Karpenter, on its own provider for simulated nodes. Each seed gives
// a cluster and a change (generate_test.go). The change is planned, and then made.
package karpenter

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/muster-k8s/muster/test/harness"
)

var (
	firstSeed = flag.Uint64("first", 1, "the first seed")
	seeds     = flag.Uint64("seeds", 4, "how many seeds to try")
)

// prediction is the part of the output of "muster plan -o json" that is checked.
type prediction struct {
	Verdict    string
	TieBreak   bool
	AddedNodes []struct {
		Count       int
		Like, Group string
	}
}

func TestPlansPredictWhatKarpenterDoes(t *testing.T) {
	requireOwnNetwork(t)
	results := tally{counts: map[string]int{}}
	t.Cleanup(func() { results.log(t) })
	for i := range *seeds {
		seed := *firstSeed + i
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			trySeed(t, generate(seed), &results)
		})
	}
}

func trySeed(t *testing.T, s scenario, results *tally) {
	cluster := startCluster(t, s)
	before := observe(t, cluster)
	if s.drifted != "" && before.countNodes(s.drifted, before) == 0 {
		results.add("drift of a NodePool that has no node")
		return
	}
	predicted := runPlan(t, cluster, s)

	kind := "scale"
	if s.drifted != "" {
		kind = "drift"
		cluster.Kubectl("patch nodepool " + s.drifted + ` --type=merge -p {"spec":{"template":{"metadata":{"annotations":{"v":"2"}}}}}`)
	} else {
		cluster.Kubectl(fmt.Sprintf("scale deploy/%s --replicas=%d", s.scaled, s.replicas))
	}
	awaitRest(t, cluster)
	after := observe(t, cluster)

	isStuck := s.drifted != "" && after.countNodes(s.drifted, before) > 0
	for name, missing := range after.missing {
		isStuck = isStuck || missing > before.missing[name]
	}
	switch {
	case isStuck == (predicted.Verdict == "stuck"):
		results.add(kind + " " + predicted.Verdict)
	case predicted.TieBreak:
		results.add(kind + " differs, and is marked as a tie")
	default:
		results.add(kind + " differs")
		t.Errorf("the verdict of %v is %s, unlike Karpenter's. Before:\n%sAfter:\n%s",
			s.planFlags(), predicted.Verdict, before.digest, after.digest)
	}
	if kind == "scale" && !isStuck && predicted.Verdict == "ok" {
		planned, actual := predicted.addedCPUs(before), after.cpusAddedSince(before)
		t.Logf("the plan adds the CPUs %v, and Karpenter %v", planned, actual)
		results.add(fmt.Sprint("scale ok, and the same CPUs in each NodePool: ", maps.Equal(planned, actual)))
	}
}

// runPlan plans from a snapshot, which "go test -artifacts" keeps.
func runPlan(t *testing.T, cluster *harness.Cluster, s scenario) (p prediction) {
	snapshot := filepath.Join(t.ArtifactDir(), "snapshot.json")
	cluster.Muster("snapshot", "--output-file", snapshot)
	result := cluster.Try("", "muster", append([]string{"plan", "-o", "json", "--snapshot", snapshot}, s.planFlags()...)...)
	if err := json.Unmarshal([]byte(result.Stdout), &p); err != nil {
		t.Fatalf("%v: %+v", err, result)
	}
	return p
}

func (p prediction) addedCPUs(before observation) map[string]int {
	added := map[string]int{}
	for _, nodes := range p.AddedNodes {
		added[nodes.Group] += nodes.Count * before.nodes[nodes.Like].cpus
	}
	return added
}

// tally counts the seeds by what became of them.
type tally struct {
	mutex  sync.Mutex
	counts map[string]int
}

func (r *tally) add(result string) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.counts[result]++
}

func (r *tally) log(t *testing.T) {
	var lines []string
	for _, result := range slices.Sorted(maps.Keys(r.counts)) {
		lines = append(lines, fmt.Sprintf("%4d %s", r.counts[result], result))
	}
	t.Log("\n" + strings.Join(lines, "\n"))
}
