package soak

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/testing/transcript"
)

// newSession returns a session, and a function that formats commands, runs them and returns their output.
func newSession(t *testing.T) (*transcript.Session, func(string, ...any) string) {
	s := transcript.NewSession(1)
	s.NoTimeline = true
	return s, func(format string, args ...any) string {
		t.Helper()
		output, err := s.Run(fmt.Sprintf(format, args...))
		if err != nil {
			t.Fatal(err)
		}
		return output
	}
}

func liveHeap() uint64 {
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	return memory.HeapAlloc
}

// Each round uses new names for its workloads and nodes, so an entry that is kept by name and never removed adds up.
func TestMemoryIsFreedAfterPodsAreDeleted(t *testing.T) {
	skipIfShort(t)
	s, run := newSession(t)
	const (
		warmUpRounds = 5
		rounds       = 40
		podsPerRound = 500
	)
	var before uint64
	for round := range warmUpRounds + rounds {
		if round == warmUpRounds {
			before = liveHeap()
		}
		run(`nodes 5
			apply deploy/web%[1]d replicas=200 steps="1, pause 1s"
			apply sts/db%[1]d replicas=40 policy=Parallel
			apply ds/agent%[1]d
			apply rc/nowhere%[1]d replicas=10 cpu=100
			settle
			apply deploy/web%[1]d image=v2
			apply sts/db%[1]d image=v2
			apply ds/agent%[1]d image=v2
			settle
			delete deploy
			delete sts
			delete ds
			delete rc
			delete node
			settle quiet`, round)
		s.DropHistory()
	}
	// Some growth is expected, because the scheduler's cache of pod shapes is still filling, at a few kilobytes each.
	if growth := int64(liveHeap() - before); growth > 2<<20 {
		t.Errorf("%d pods have left %d KiB behind", rounds*podsPerRound, growth>>10)
	}
	runtime.KeepAlive(s)
}

func TestAnIdleClusterGetsNoWritesButLeases(t *testing.T) {
	_, run := newSession(t)
	run(`nodes 3
		apply deploy/paused replicas=3 steps="1, pause"
		apply deploy/unready outcome=never-ready
		apply sts/db replicas=2
		apply ds/agent
		apply rs/nowhere cpu=100
		settle
		apply deploy/paused image=v2
		settle quiet`)
	if writes := run("wait 2h\nwrites"); writes != "none\n" {
		t.Errorf("it wrote:\n%s", writes)
	}
}

func TestTwoBillionReplicasStarveNoOtherWorkload(t *testing.T) {
	skipIfShort(t)
	for _, huge := range []string{"deploy/huge", "sts/huge policy=Parallel"} {
		s, run := newSession(t)
		run(`nodes 2
			apply %s replicas=2000000000 pod.nodeSelector={kubernetes.io/hostname: node-0}
			apply deploy/small replicas=2
			wait 1h`, huge)
		const (
			podsPerNode    = 110
			maxPendingPods = 5000
			smallReplicas  = 2
		)
		if pods := len(s.Sim.API.List(cluster.KindPod)); pods > podsPerNode+maxPendingPods+smallReplicas {
			t.Errorf("%s: there are %d pods", huge, pods)
		}
		output := run("get deploy/small status.availableReplicas\nevents TooManyPendingPods")
		if !strings.Contains(output, "availableReplicas=2") || !strings.Contains(output, "5000 have not started") {
			t.Errorf("%s:\n%s", huge, output)
		}
	}
}

func TestCreatesThatAlwaysFailBackOffAndStarveNoOtherWorkload(t *testing.T) {
	_, run := newSession(t)
	run(`nodes 1
		apply deploy/refused replicas=2000000000 pod.priorityClassName=missing
		wait 10m quiet
		apply deploy/small replicas=2`)
	output := run("wait 1h\nwrites create\nget deploy/small status.availableReplicas")
	// The backoff has reached its maximum, so the hour has one failed create a minute.
	if !strings.Contains(output, "(failed)  ×60\n") || !strings.Contains(output, "availableReplicas=2") {
		t.Error(output)
	}
}
