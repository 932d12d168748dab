package rollout

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-k8s/muster/internal/core/text"
)

// MaxSteps is how many steps a workload may have.
const MaxSteps = 100

// StepKind is what a step does. The package comment says how to add a kind.
type StepKind uint8

// The kinds of step.
const (
	// Pods sets the number of canaries: "3".
	Pods StepKind = iota
	// Percent sets the number of canaries as a percentage of the workload's pods: "25%".
	Percent
	// ManualPause waits for a promote: "pause".
	ManualPause
	// TimedPause waits for a duration, and then until every canary is available: "pause 10m".
	TimedPause
)

// Step is one entry of the steps annotation. The zero Step is "0". Steps are compared with ==, and stored as text.
type Step struct {
	Kind StepKind
	// Amount is the number of pods or the percentage, and may exceed the workload's size or 100. It is never
	// negative, and is zero for a pause.
	Amount int
	// Duration is the length of a TimedPause, and zero for the other kinds.
	Duration time.Duration
}

// FinalStep is the implicit step that follows the last one in the annotation.
var FinalStep = Step{Kind: Percent, Amount: 100}

// IsPause reports whether the step waits. Every other step sets the number of canaries.
func (s Step) IsPause() bool { return s.Kind == ManualPause || s.Kind == TimedPause }

// PodsOutOf returns how many canaries the step asks for, rounded up and capped at the total.
func (s Step) PodsOutOf(total int) int {
	if s.Kind == Percent {
		return (min(s.Amount, 100)*total + 99) / 100
	}
	return min(s.Amount, total)
}

// String returns the step as it is written in the annotation.
func (s Step) String() string {
	switch s.Kind {
	case Percent:
		return strconv.Itoa(s.Amount) + "%"
	case ManualPause:
		return "pause"
	case TimedPause:
		return "pause " + text.Duration(s.Duration)
	default:
		return strconv.Itoa(s.Amount)
	}
}

// MarshalText implements encoding.TextMarshaler.
func (s Step) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Step) UnmarshalText(data []byte) (err error) {
	*s, err = parseStep(string(data))
	return err
}

// Steps are a workload's steps, in order.
type Steps []Step

func (s Steps) String() string {
	texts := make([]string, len(s))
	for i, step := range s {
		texts[i] = step.String()
	}
	return strings.Join(texts, ", ")
}

// podStepAt returns the step that sets the number of canaries at an index: the last one up to there that is not a
// pause. That is "0" if there are only pauses, and "100%" if the index is past the end.
func (s Steps) podStepAt(index int) Step {
	if index >= len(s) {
		return FinalStep
	}
	for _, step := range slices.Backward(s[:index+1]) {
		if !step.IsPause() {
			return step
		}
	}
	return Step{}
}

// hasPauseFrom reports whether there is a pause at the index or after it.
func (s Steps) hasPauseFrom(index int) bool {
	return slices.ContainsFunc(s[min(index, len(s)):], Step.IsPause)
}

// ParseSteps parses a list such as "1, pause, 25%, pause 10m". Commas or newlines separate the steps, and letter
// case and spaces do not matter. An empty list is an error.
func ParseSteps(list string) (Steps, error) {
	var steps Steps
	for item := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || r == '\n' }) {
		item = strings.TrimSpace(item)
		if item == "" {
			continue
		}
		if len(steps) == MaxSteps {
			return nil, fmt.Errorf("there are more than %d steps", MaxSteps)
		}
		step, err := parseStep(item)
		if err != nil {
			return nil, fmt.Errorf("step %d, %s, %w", len(steps)+1, quote(item), err)
		}
		steps = append(steps, step)
	}
	if len(steps) == 0 {
		return nil, errors.New("there are no steps; remove the annotation to roll out without any")
	}
	return steps, nil
}

// missingComma matches "1 2", which is far more likely to be two steps than the number twelve.
var missingComma = regexp.MustCompile(`\d\s+\d`)

// parseStep parses one step. Its errors complete a sentence whose subject is that step.
func parseStep(item string) (Step, error) {
	if missingComma.MatchString(item) {
		return Step{}, errors.New("lacks a comma")
	}
	word := strings.ToLower(strings.Join(strings.Fields(item), ""))
	if length, isPause := strings.CutPrefix(word, "pause"); isPause {
		if length == "" {
			return Step{Kind: ManualPause}, nil
		}
		duration, err := time.ParseDuration(length)
		if err != nil || duration < 0 {
			return Step{}, errors.New("needs a duration such as 30s, 10m or 2h, or none")
		}
		return Step{Kind: TimedPause, Duration: duration}, nil
	}
	step := Step{Kind: Pods}
	digits, isPercent := strings.CutSuffix(word, "%")
	if isPercent {
		step.Kind = Percent
	}
	// A number that is out of range is capped, like any other that exceeds the workload's size.
	amount, err := strconv.ParseUint(digits, 10, 64)
	if err != nil && !errors.Is(err, strconv.ErrRange) {
		return Step{}, errors.New(`is not a whole number, a whole percentage, "pause" or "pause DURATION"`)
	}
	step.Amount = int(min(amount, math.MaxInt32))
	return step, nil
}

// quote quotes a user's input and truncates it, because it ends up in events and annotations.
func quote(input string) string { return fmt.Sprintf("%.60q", input) }
