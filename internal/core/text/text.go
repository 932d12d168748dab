// Package text spells things for people.
package text

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/charmbracelet/x/ansi"
)

// Escape spells out the characters that a terminal would obey, since lines carry text
// from files and clusters.
func Escape(text string) string {
	var safe strings.Builder
	for _, r := range text {
		if r != '\n' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			safe.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String()
}

// EscapeLine is Plain for text that must not start a line of its own.
func EscapeLine(text string) string { return Escape(strings.Join(strings.Fields(text), " ")) }

// Count gives a number and its noun: 1 pod, 2 pods.
func Count[Number ~int | ~int32 | ~int64](count Number, noun string) string {
	return fmt.Sprintf("%d %s", count, Plural(count, noun, noun+"s"))
}

// Plural chooses between a singular and a plural.
func Plural[Number ~int | ~int32 | ~int64](count Number, one, many string) string {
	if count == 1 {
		return one
	}
	return many
}

// List joins up to three items as a sentence would, and counts the rest.
func List(items []string) string { return ListOf(items, len(items)) }

// ListOf is List for the first few of so many items.
func ListOf(items []string, count int) string {
	const most = 3
	switch last := len(items) - 1; {
	case last <= 0:
		return strings.Join(items, "")
	case count > most:
		return fmt.Sprintf("%s and %d more", strings.Join(items[:most-1], ", "), count-most+1)
	default:
		return strings.Join(items[:last], ", ") + " and " + items[last]
	}
}

// Wrap joins items into lines of up to a width, and breaks none of them.
func Wrap(items []string, gap string, width int) (lines []string) {
	for _, item := range items {
		if last := len(lines) - 1; last >= 0 && ansi.StringWidth(lines[last]+gap+item) <= width {
			lines[last] += gap + item
		} else {
			lines = append(lines, item)
		}
	}
	return lines
}

// Duration spells a duration exactly, without trailing zeros: 10m, not 10m0s.
func Duration(duration time.Duration) string {
	text := duration.String()
	for _, zeros := range [...][2]string{{"m0s", "m"}, {"h0m", "h"}} {
		if rest, found := strings.CutSuffix(text, zeros[0]); found {
			text = rest + zeros[1]
		}
	}
	return text
}
