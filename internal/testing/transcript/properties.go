package transcript

import (
	"flag"
	"fmt"
	"strconv"
	"testing"

	"pgregory.net/rapid"
)

// RunFunc formats a block of commands as fmt.Sprintf does, and runs it. An error fails the test.
type RunFunc = func(format string, args ...any)

// Check tests a property on the given number of new sessions. A failure shows every command that was run, with its
// output. Every run tries the same cases, unless the flags -rapid.seed or -rapid.checks choose others.
func Check(t *testing.T, checks int, property func(t *rapid.T, s *Session, run RunFunc)) {
	t.Helper()
	Seed(t, checks)
	rapid.Check(t, func(t *rapid.T) {
		s := NewSession(rapid.Uint64().Draw(t, "seed"))
		property(t, s, func(format string, args ...any) {
			block := fmt.Sprintf(format, args...)
			t.Logf("\n%s", block)
			output, err := s.Run(block)
			if err != nil {
				t.Fatal(err)
			}
			if output != "" {
				t.Logf("\n%s", output)
			}
		})
	})
}

// Seed gives rapid a fixed seed and a number of cases, so that a property test tries the same cases on every run.
// Flags on the command line take precedence.
func Seed(t *testing.T, checks int) {
	t.Helper()
	given := map[string]bool{}
	flag.Visit(func(f *flag.Flag) { given[f.Name] = true })
	defaults := map[string]string{"rapid.seed": "1", "rapid.checks": strconv.Itoa(checks), "rapid.nofailfile": "true"}
	for name, value := range defaults {
		if given[name] {
			continue
		}
		// With flag.Set, the next test would take the flag to have been given on the command line.
		if err := flag.Lookup(name).Value.Set(value); err != nil {
			t.Fatal(err)
		}
	}
}

// Disturb lets up to three short periods pass. In each, the watch of one of the kinds may stall, writes to that kind
// may fail, or the engine may restart. No fault remains afterwards.
func Disturb(t *rapid.T, run RunFunc, kinds ...string) {
	for range rapid.IntRange(1, 3).Draw(t, "periods") {
		kind := rapid.SampledFrom(kinds).Draw(t, "kind")
		seconds := rapid.IntRange(0, 6).Draw(t, "seconds")
		// Zero means no fault, because rapid shrinks towards it.
		switch rapid.IntRange(0, 4).Draw(t, "fault") {
		case 1:
			run("stall %s\nwait %ds\nunstall %[1]s", kind, seconds)
		case 2:
			verb := rapid.SampledFrom([]string{"create", "delete", "patch", "status"}).Draw(t, "verb")
			mode := rapid.SampledFrom([]faultMode{refused, dropped, unheard}).Draw(t, "mode")
			times := rapid.IntRange(1, 4).Draw(t, "times")
			run("fail %s %s %s %d\nwait %ds\nheal", verb, kind, mode, times, seconds)
		case 3:
			run("wait %ds\nrestart", seconds)
		default:
			run("wait %ds", seconds)
		}
	}
}
