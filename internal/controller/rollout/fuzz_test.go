package rollout

import (
	"slices"
	"strings"
	"testing"
	"unicode"
)

func FuzzStepsSurviveBeingStored(f *testing.F) {
	for _, seed := range []string{"1, pause, 25%, pause 10m", "0\nPAUSE 1h 30m 0.5s,", "99999999999999999999 %", "\x1b[2J"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, list string) {
		steps, err := ParseSteps(list)
		if err != nil {
			if strings.ContainsFunc(err.Error(), unicode.IsControl) {
				t.Errorf("the error has a control character: %q", err)
			}
			return
		}
		if again, err := ParseSteps(steps.String()); !slices.Equal(again, steps) {
			t.Errorf("%q is read again as %q, %v", steps, again, err)
		}
		for _, step := range steps {
			if pods := step.PodsOutOf(7); pods < 0 || pods > 7 || step.Duration < 0 {
				t.Errorf("%s comes to %d of 7 pods", step, pods)
			}
		}
	})
}
