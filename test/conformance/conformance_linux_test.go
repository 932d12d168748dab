// Package conformance runs Kubernetes' own conformance tests of the components that Muster replaces, on real
// kubelets. "make conformance" first builds what they need into bin/conformance.
package conformance

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/onsi/ginkgo/v2/types"
	"sigs.k8s.io/yaml"

	"github.com/muster-k8s/muster/test/harness"
	"github.com/muster-k8s/muster/test/node"
)

var focus = flag.String("focus", "", "run only the tests whose names match this regular expression")

// subjects matches the names of the tests of Muster's components.
var subjects = regexp.MustCompile(`^\[sig-scheduling\] |^\[sig-node\] NoExecuteTaintManager |` +
	`^\[sig-apps\] (Deployment|ReplicaSet|ReplicationController|StatefulSet|Daemon set|ControllerRevision) `)

const (
	// documentedCount is the number of tests that docs/reliability.md gives.
	documentedCount = 49
	machines        = 2
	// processes is how many tests run at once. Ginkgo runs those marked [Serial] alone, after the others.
	processes = 6
)

func TestMain(m *testing.M) { node.RunInSandbox(m) }

func TestConformance(t *testing.T) {
	names := chosenTests(t)
	cluster := harness.Up(t, "--bare", "--listen", "0.0.0.0:6443")
	cluster.StartMuster("*")
	images := standInImages(t, cluster.Shell)
	for number := 1; number <= machines; number++ {
		node.Join(cluster, number, built(t, "kubelet"), images...)
	}
	cluster.Expect("nodes", "{.spec.taints}")
	t.Logf("running %d tests on the kubelets %v", len(names), cluster.Get("nodes", "{.status.nodeInfo.kubeletVersion}"))

	results := runSuite(t, cluster, names)
	passed := 0
	for _, name := range names {
		result, found := results[name]
		switch {
		case !found:
			t.Errorf("did not run: %s", name)
		case result.State != types.SpecStatePassed:
			t.Errorf("%s: %s\n%s", result.State, name, result.Failure.Message)
		default:
			passed++
			t.Logf("passed in %s: %s", result.RunTime.Round(time.Second), name)
		}
	}
	t.Logf("%d of %d conformance tests passed", passed, len(names))
}

// built returns the path of a file that hack/conformance.sh has made.
func built(t *testing.T, name string) string {
	t.Helper()
	file := harness.Root("bin", "conformance", name)
	if _, err := os.Stat(file); err != nil {
		t.Fatalf("%v; run these tests with \"make conformance\"", err)
	}
	return file
}

// chosenTests returns the names of the tests to run, from Kubernetes' own list of its conformance tests.
func chosenTests(t *testing.T) []string {
	pattern, err := regexp.Compile(*focus)
	if err != nil {
		t.Fatalf("FOCUS: %v", err)
	}
	data, err := os.ReadFile(built(t, "conformance.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	var listed []struct{ Codename string }
	if err := yaml.Unmarshal(data, &listed); err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, test := range listed {
		if subjects.MatchString(test.Codename) {
			names = append(names, test.Codename)
		}
	}
	if len(names) != documentedCount {
		t.Fatalf("Kubernetes lists %d tests of Muster's components, and the manual says %d", len(names), documentedCount)
	}
	chosen := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !pattern.MatchString(name) })
	if len(chosen) == 0 {
		t.Fatalf("FOCUS %q matches none of these tests:\n%s", *focus, strings.Join(names, "\n"))
	}
	return chosen
}

// runSuite runs the named tests, and returns Ginkgo's report on each test that it knows, by name.
func runSuite(t *testing.T, cluster *harness.Cluster, names []string) map[string]types.SpecReport {
	// The report outlives the sandbox, because it holds each test's log. One from an earlier run must not count.
	reportPath := harness.Root("bin", "conformance", "report.json")
	if err := os.RemoveAll(reportPath); err != nil {
		t.Fatal(err)
	}
	args := []string{"--no-color", "--silence-skips", "--timeout=2h", fmt.Sprint("--procs=", min(processes, len(names)))}
	args = append(args, "--output-dir", filepath.Dir(reportPath), "--json-report", filepath.Base(reportPath))
	for _, name := range names {
		args = append(args, "--focus", regexp.QuoteMeta(name))
	}
	args = append(args, built(t, "suite.test"), "--")
	args = append(args, "--kubeconfig", cluster.Kubeconfig(), "--kubectl-path", harness.ProgramPath(t, "kubectl"))
	command := cluster.Command(t.Context(), built(t, "ginkgo"), args...)
	command.Stdout = os.Stdout
	command.Stderr = os.Stderr
	if err := command.Run(); err != nil {
		t.Errorf("ginkgo: %v", err)
	}

	data, err := os.ReadFile(reportPath)
	if err != nil {
		t.Fatal(err)
	}
	var reports []types.Report
	if err := json.Unmarshal(data, &reports); err != nil {
		t.Fatal(err)
	}
	results := map[string]types.SpecReport{}
	for _, report := range reports {
		for _, result := range report.SpecReports {
			results[result.FullText()] = result
		}
	}
	return results
}
