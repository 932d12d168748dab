package parity

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/muster-k8s/muster/test/harness"
)

// concurrentScenarios is how many scenarios run at once, each in its own namespace. They spend most of their
// time waiting, so it can exceed the number of cores.
const concurrentScenarios = 6

// Each scenario runs on one cluster with stock's controllers and on another with Muster's. After each step,
// the two clusters must settle on the same objects and event reasons.
func TestControllersBehaveLikeStock(t *testing.T) {
	stock := harness.Up(t, "--bare")
	muster := harness.Up(t, "--bare")
	stock.StartStock()
	muster.StartMuster("*", "--feature-gates=AllAlpha=false,AllBeta=false")
	var sides [2]*watchedCluster
	for i, side := range []*harness.Cluster{stock, muster} {
		side.StartKubelets()
		side.Muster("node", "add", "--count=3")
		side.Expect("nodes", "{.spec.taints}")
		side.Apply(sharedFixtures)
		sides[i] = watchCluster(t, side)
	}
	var running sync.WaitGroup
	slots := make(chan struct{}, concurrentScenarios)
	for i, scenario := range controllerScenarios() {
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			t.Run(scenario.name, func(t *testing.T) { scenario.run(t, sides, fmt.Sprint("scenario-", i)) })
		})
	}
	running.Wait()
}

// run takes each step on both sides, which are stock's cluster and then Muster's, and compares them.
func (s controllerScenario) run(t *testing.T, sides [2]*watchedCluster, namespace string) {
	for _, side := range sides {
		sideCluster := side.ForSubtest(t)
		sideCluster.Kubectl("create namespace " + namespace)
		sideCluster.Expect("serviceaccounts -n "+namespace, "{.metadata.name}", "default")
	}
	var last string
	for _, step := range s.steps {
		step = strings.ReplaceAll(step, "NAMESPACE", namespace)
		for _, side := range sides {
			runStep(side.ForSubtest(t), namespace, step)
		}
		changed := time.Now()
		err := harness.Await(func() error {
			stock := sides[0].describe(namespace)
			muster := sides[1].describe(namespace)
			if both := stock + muster; both != last {
				last = both
				changed = time.Now()
			}
			awaited, waits := strings.CutPrefix(step, untilPrefix)
			switch {
			case stock != muster:
				return fmt.Errorf("-stock +Muster:\n%s", gocmp.Diff(strings.Split(stock, "\n"), strings.Split(muster, "\n")))
			case strings.Contains(muster, notObserved), waits && !strings.Contains(muster, awaited):
				return fmt.Errorf("neither gets there:\n%s", muster)
			case time.Since(changed) < harness.QuietPeriod:
				return errors.New("objects keep changing")
			}
			return nil
		})
		if err != nil {
			t.Fatalf("after %s\n%v", step, err)
		}
	}
}

// runStep carries out one step of a controllerScenario. A wait needs no action here: run checks for its text.
func runStep(target *harness.Cluster, namespace, step string) {
	switch {
	case strings.HasPrefix(step, untilPrefix):
	case strings.HasPrefix(step, "---"):
		target.Run(step, "kubectl", "apply", "-n", namespace, "-f", "-")
	case strings.Contains(step, "POD"):
		pod := target.Kubectl("get pods --sort-by=.spec.nodeName -o jsonpath={.items[0].metadata.name} -n " + namespace)
		step = strings.Replace(step, "POD", pod, 1)
		fallthrough
	default:
		target.Kubectl("-n " + namespace + " " + step)
	}
}
