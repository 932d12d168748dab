package plans

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/muster-k8s/muster/test/harness"
)

// mostMoreReplicas keeps a seed short, since a StatefulSet starts its pods one at a time.
const mostMoreReplicas = 20

// room is the part of the output of "muster headroom -o json" that is checked.
type room struct {
	More              int
	AtLeast, TieBreak bool
	LimitedBy         string
}

func runHeadroom(t *testing.T, cluster *harness.Cluster, w workload, source ...string) (found room, isUnmodelled bool) {
	t.Helper()
	args := []string{"headroom", w.ref(), "-n", w.namespace.name, "--up-to", fmt.Sprint(mostMoreReplicas), "-o", "json"}
	var report struct {
		Workloads  []room
		Unmodelled []struct{ Message string }
	}
	output := cluster.Muster(append(args, source...)...)
	if err := json.Unmarshal([]byte(output), &report); err != nil || len(report.Workloads) != 1 {
		t.Fatalf("%v %v: %v: %s", args, source, err, output)
	}
	return report.Workloads[0], len(report.Unmodelled) > 0
}

// tryHeadroom checks that stock runs every pod of the figure, and not one more.
func tryHeadroom(t *testing.T, stock *stockRun, sources []string, results *tally) {
	w := *stock.scenario.change.edited
	found, isUnmodelled := runHeadroom(t, stock.cluster, w)
	for _, source := range sources {
		if offline, _ := runHeadroom(t, stock.cluster, w, "--snapshot", source); offline != found {
			t.Errorf("the headroom is %+v on the cluster, and %+v in %s", found, offline, source)
		}
	}
	results.addHeadroom(found, isUnmodelled)

	servingBefore := stock.pods.countsOf(w).serving
	missing := func(more int) int { return servingBefore + more - stock.pods.countsOf(w).serving }
	stock.scaleTo(w, w.replicas+found.More)
	err := harness.AwaitFor(longestRetry, func() error {
		if count := missing(found.More); count > 0 {
			return fmt.Errorf("the headroom is %+v, and %d of those pods do not run", found, count)
		}
		return nil
	})
	if err == nil && !found.AtLeast {
		stock.scaleTo(w, w.replicas+found.More+1)
		if missing(found.More+1) <= 0 && !found.TieBreak {
			err = errors.New("one more replica than the headroom runs")
		}
	}
	if err != nil && !isUnmodelled {
		t.Errorf("%s, with %+v: %v\n%s", w.name, found, err, stock.cluster.Kubectl("get pods -A -o wide"))
	}
}

// scaleTo resizes a workload, and waits until the cluster is at rest.
func (r *stockRun) scaleTo(w workload, replicas int) {
	r.workloads[slices.IndexFunc(r.workloads, func(other workload) bool { return other.name == w.name })].replicas = replicas
	r.cluster.Kubectl(fmt.Sprintf("scale %s -n %s --replicas %d", w.ref(), w.namespace.name, replicas))
	r.awaitRest()
}

func (r *tally) addHeadroom(found room, isUnmodelled bool) {
	verdict := "limited by " + found.LimitedBy
	if found.AtLeast {
		verdict = "beyond the search"
	}
	p := prediction{Verdict: verdict, TieBreak: found.TieBreak}
	if isUnmodelled {
		p.Unmodelled = make([]remark, 1)
	}
	r.add(headroom, p)
}
