// Package soak runs random scenarios under random faults on the sim driver, and checks
// after every write that nothing has been done that must never be.
package soak

import (
	"errors"
	"flag"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/muster-k8s/muster/internal/testing/transcript"
)

var (
	firstSeed = flag.Uint64("first", 1, "the first seed")
	seeds     = flag.Uint64("seeds", 2000, "how many seeds to run")
	failures  = flag.Int64("failures", 3, "after how many failures to stop")
)

// violation is a broken promise. It is thrown, from the depths of a write.
type violation struct{ promise, detail string }

func (b *violation) Error() string { return b.promise + ": " + b.detail }

func violate(promise, format string, args ...any) {
	panic(&violation{promise, fmt.Sprintf(format, args...)})
}

// runScenario runs a scenario, and returns the first breach and, if asked, what led to it.
func runScenario(lines []string, narrate bool) (story string, found *violation) {
	c := newChecker(narrate)
	defer func() {
		if value := recover(); value != nil {
			if found, _ = value.(*violation); found == nil {
				found = &violation{"no panic", fmt.Sprintf("%v\n%s", value, debug.Stack())}
			}
		}
		story = c.trace.String()
	}()
	for _, line := range lines {
		c.run(line)
	}
	c.finish()
	return "", nil
}

// run passes over a command that has nothing to act on, or that the API server refuses.
func (c *checker) run(line string) string {
	c.tracef("%s", line)
	output, err := c.Run(line)
	if _, refused := errors.AsType[*apierrors.StatusError](err); err != nil && !refused && !errors.Is(err, transcript.ErrNoMatch) {
		violate("the engine runs", "%v", err)
	}
	if line == "heal" {
		c.faultsActive = false
	} else if word, _, _ := strings.Cut(line, " "); slices.Contains([]string{"lag", "latency", "fail", "flaky", "crash", "stall"}, word) {
		c.faultsActive = true
	}
	if line == "settle" && !c.faultsActive {
		c.markSettled(output)
	}
	return output
}

func TestRandomFaults(t *testing.T) {
	skipIfShort(t)
	defer debug.SetGCPercent(debug.SetGCPercent(1600)) // the heap is tiny, and nearly all garbage
	var next atomic.Uint64
	var failed atomic.Int64
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for i := next.Add(1) - 1; i < *seeds && failed.Load() < *failures; i = next.Add(1) - 1 {
				if i > 0 && i%10_000 == 0 {
					t.Logf("%d seeds", i)
				}
				if report := runSeed(*firstSeed + i); report != "" {
					failed.Add(1)
					t.Error(report)
				}
			}
		})
	}
	workers.Wait()
}

func runSeed(seed uint64) (report string) {
	lines := generateScenario(seed)
	_, first := runScenario(lines, false)
	if first == nil {
		return ""
	}
	story, found := runScenario(shrink(lines, func(fewer []string) bool {
		_, found := runScenario(fewer, false)
		return found != nil && found.promise == first.promise
	}), true)
	return fmt.Sprintf("seed %d breaks the promise that %v\n\n%s", seed, found, story)
}

// Each transcript is a fault that was once found, shrunk. It is shown, and also checked as a seed is.
func TestTranscripts(t *testing.T) {
	transcript.RunAll(t, "testdata")
	for _, path := range transcript.Files(t, "testdata") {
		if story, found := runScenario(transcript.Commands(t, path), true); found != nil {
			t.Errorf("%s breaks the promise that %v\n\n%s", path, found, story)
		}
	}
}

func skipIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes long, and runs on one goroutine")
	}
}
