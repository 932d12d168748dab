package soak

import (
	"slices"
	"strings"

	"github.com/muster-k8s/muster/internal/testing/transcript"
)

// shrink returns a shorter scenario for which fails still reports true.
func shrink(lines []string, fails func([]string) bool) []string {
	return dropOptions(dropLines(lines, fails), fails)
}

// dropLines tries to remove runs of lines, and halves the length of the runs after each pass. It repeats the pass for
// single lines until that removes nothing.
func dropLines(lines []string, fails func([]string) bool) []string {
	for length := len(lines) / 2; length > 0; {
		before := len(lines)
		for start := len(lines) - length; start >= 0; start = min(start-1, len(lines)-length) {
			candidate := slices.Delete(slices.Clone(lines), start, start+length)
			if fails(candidate) {
				lines = candidate
			}
		}
		if length > 1 || len(lines) == before {
			length /= 2
		}
	}
	return lines
}

// dropOptions tries to remove each PATH=YAML option of each "apply TARGET" line.
func dropOptions(lines []string, fails func([]string) bool) []string {
	const firstOption = 2
	for i := range lines {
		words := transcript.Split(lines[i])
		if words[0] != "apply" {
			continue
		}
		for j := len(words) - 1; j >= firstOption; j-- {
			if strings.HasPrefix(words[j], "image=") {
				// The checker tells revisions apart by their images, and would report a false failure without them.
				continue
			}
			fewerWords := slices.Delete(slices.Clone(words), j, j+1)
			candidate := slices.Clone(lines)
			candidate[i] = strings.Join(fewerWords, " ")
			if fails(candidate) {
				lines = candidate
				words = fewerWords
			}
		}
	}
	return lines
}
