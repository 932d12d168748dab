package soak

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/testing/transcript"
)

func session(t *testing.T) (*transcript.Session, func(string, ...any) string) {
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

// Each round has workloads and nodes of names never seen before, so whatever is kept by name shows.
func TestMemoryComesBackAfterPodsHaveGone(t *testing.T) {
	skipIfShort(t)
	s, run := session(t)
	const rounds, podsPerRound = 40, 500
	var before uint64
	for round := range rounds + 5 {
		if round == 5 {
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
	// The scheduler's cache of shapes is still filling, at a few kilobytes each.
	if growth := int64(liveHeap() - before); growth > 2<<20 {
		t.Errorf("%d pods have left %d KiB behind", rounds*podsPerRound, growth>>10)
	}
	runtime.KeepAlive(s)
}

func TestAnIdleClusterGetsNoWritesButLeases(t *testing.T) {
	_, run := session(t)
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

func TestTwoBillionReplicasStarveNobody(t *testing.T) {
	skipIfShort(t)
	for _, huge := range []string{"deploy/huge", "sts/huge policy=Parallel"} {
		s, run := session(t)
		run("nodes 2\napply %s replicas=2000000000 pod.nodeSelector={kubernetes.io/hostname: node-0}\napply deploy/small replicas=2\nwait 1h", huge)
		const onItsNode, pending, small = 110, 5000, 2
		if pods := len(s.Sim.API.List(cluster.KindPod)); pods > onItsNode+pending+small {
			t.Errorf("%s: there are %d pods", huge, pods)
		}
		if output := run("get deploy/small status.availableReplicas\nevents TooManyPendingPods"); !strings.Contains(output, "availableReplicas=2") || !strings.Contains(output, "5000 have not started") {
			t.Errorf("%s:\n%s", huge, output)
		}
	}
}

func TestCreatesThatAlwaysFailAreFewAndStarveNobody(t *testing.T) {
	_, run := session(t)
	run("nodes 1\napply deploy/refused replicas=2000000000 pod.priorityClassName=missing\nwait 10m quiet\napply deploy/small replicas=2")
	output := run("wait 1h\nwrites create\nget deploy/small status.availableReplicas")
	// One a minute.
	if !strings.Contains(output, "(failed)  ×60\n") || !strings.Contains(output, "availableReplicas=2") {
		t.Error(output)
	}
}
