// Package e2e tests the built muster programs as a user would: on a real API server, with the real kubectl.
// Each file covers one command or feature. Start with TestDeploymentsThroughKubectl, and the harness package.
package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/muster-k8s/muster/test/harness"
)

// onOneCluster runs subtests in order on one cluster, because starting a cluster takes seconds. It marks the
// calling test as parallel.
func onOneCluster(t *testing.T, upArgs []string, subtests ...subtest) {
	t.Parallel()
	cluster := harness.Up(t, upArgs...)
	for _, test := range subtests {
		t.Run(test.name, func(t *testing.T) { test.run(t, cluster.ForSubtest(t)) })
	}
}

type subtest struct {
	name string
	run  func(*testing.T, *harness.Cluster)
}

// These JSONPaths are for Cluster.Get and Cluster.Expect.
const (
	imagePath = "{.spec.containers[0].image}"
	nodePath  = "{.spec.nodeName}"
	uidPath   = "{.metadata.uid}"
	namePath  = "{.metadata.name}"
)

func repeat(count int, word string) []string { return slices.Repeat([]string{word}, count) }

// requireContains stops the test unless got contains each of the wanted strings.
func requireContains(t *testing.T, got string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(got, want) {
			t.Fatalf("%q is missing from:\n%s", want, got)
		}
	}
}

// requireExitCode runs a command, split at spaces, and stops the test unless it exits with the given code. It
// returns the standard output followed by the standard error.
func requireExitCode(t *testing.T, cluster *harness.Cluster, code int, stdin, command string) string {
	t.Helper()
	words := strings.Fields(command)
	result := cluster.Try(stdin, words[0], words[1:]...)
	if result.ExitCode != code {
		t.Fatalf("%s: exit status %d, want %d\n%s%s", command, result.ExitCode, code, result.Stdout, result.Stderr)
	}
	return result.Stdout + result.Stderr
}

// canaryMix returns the image of each pod of a workload that has the given numbers of stable and canary pods.
func canaryMix(stable int, stableImage string, canary int, canaryImage string) []string {
	return append(repeat(stable, stableImage), repeat(canary, canaryImage)...)
}
