//go:build conformance

// Package suite links Kubernetes' own end-to-end tests into a program, which ../conformance_linux_test.go
// runs. They take minutes to compile or to lint, so a build tag hides this file from both.
package suite

import (
	"flag"
	"testing"

	"k8s.io/kubernetes/test/e2e"
	"k8s.io/kubernetes/test/e2e/framework"

	// These packages register the tests.
	_ "k8s.io/kubernetes/test/e2e/apps"
	_ "k8s.io/kubernetes/test/e2e/node"
	_ "k8s.io/kubernetes/test/e2e/scheduling"

	// These print a failed test's events, and check after each test that the nodes are still ready.
	_ "k8s.io/kubernetes/test/e2e/framework/debug/init"
	_ "k8s.io/kubernetes/test/e2e/framework/node/init"
)

func TestMain(m *testing.M) {
	framework.RegisterCommonFlags(flag.CommandLine)
	framework.RegisterClusterFlags(flag.CommandLine)
	flag.Parse()
	framework.AfterReadingAllFlags(&framework.TestContext)
	m.Run()
}

func TestKubernetes(t *testing.T) { e2e.RunE2ETests(t) }
