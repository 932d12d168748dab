package transcript

import (
	"flag"
	"fmt"
	"strconv"
	"testing"

	"pgregory.net/rapid"
)

// Seed makes the property tests of a package try the same cases on every run, as many
// as given. The flags -rapid.seed and -rapid.checks choose others.
func Seed(t *testing.T, checks int) {
	t.Helper()
	given := map[string]bool{}
	flag.Visit(func(f *flag.Flag) { given[f.Name] = true })
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": strconv.Itoa(checks), "rapid.nofailfile": "true"} {
		if given[name] {
			continue
		}
		// Not flag.Set, after which the flag would count as given in the next test.
		if err := flag.Lookup(name).Value.Set(value); err != nil {
			t.Fatal(err)
		}
	}
}

// Check runs a property on random sessions. Its run function takes commands, as a
// format and arguments, and a failure shows them all with their output.
func Check(t *testing.T, checks int, property func(t *rapid.T, s *Session, run func(string, ...any))) {
	t.Helper()
	Seed(t, checks)
	rapid.Check(t, func(t *rapid.T) {
		s := NewSession(rapid.Uint64().Draw(t, "seed"))
		property(t, s, func(format string, args ...any) {
			commands := fmt.Sprintf(format, args...)
			t.Logf("\n%s", commands)
			output, err := s.Run(commands)
			if err != nil {
				t.Fatal(err)
			}
			if output != "" {
				t.Logf("\n%s", output)
			}
		})
	})
}

// Disturb lets a little time pass, during which the watch of one of the kinds may lag,
// writes to it may fail, or the engine may restart.
func Disturb(t *rapid.T, run func(string, ...any), kinds ...string) {
	for range rapid.IntRange(1, 3).Draw(t, "spells") {
		kind, seconds := rapid.SampledFrom(kinds).Draw(t, "kind"), rapid.IntRange(0, 6).Draw(t, "seconds")
		switch rapid.IntRange(0, 4).Draw(t, "trouble") {
		case 1:
			run("stall %s\nwait %ds\nunstall %[1]s", kind, seconds)
		case 2:
			run("fail %s %s %s %d\nwait %ds\nheal", rapid.SampledFrom([]string{"create", "delete", "patch", "status"}).Draw(t, "verb"), kind,
				rapid.SampledFrom([]faultMode{refused, dropped, unheard}).Draw(t, "mode"), rapid.IntRange(1, 4).Draw(t, "times"), seconds)
		case 3:
			run("wait %ds\nrestart", seconds)
		default:
			run("wait %ds", seconds)
		}
	}
}
