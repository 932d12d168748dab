package text

import (
	"errors"
	"regexp"
	"strings"
)

// AddLines returns an error that is printed as err, followed by the lines. A line break within a message does not
// start a line: see [ErrorLines].
func AddLines(err error, lines ...string) error {
	parts := []error{err}
	for _, line := range lines {
		parts = append(parts, errors.New(line))
	}
	return errors.Join(parts...)
}

// layout matches a tab or a line break, with the white space around it.
var layout = regexp.MustCompile(`\s*[\t\r\n]\s*`)

// ErrorLines returns the lines in which to print an error, escaped. Only [AddLines] and [errors.Join] start a line.
// Any other line break becomes a space, because it may come from a name, a path or a server's message.
func ErrorLines(err error) []string {
	var lines []string
	for _, part := range splitJoined(err) {
		lines = append(lines, Escape(strings.TrimSpace(layout.ReplaceAllString(part, " "))))
	}
	return lines
}

// splitJoined splits an error's message between the errors that were joined to make it. Text that a wrapper has
// put around them stays with the first and the last.
func splitJoined(err error) []string {
	var causes []error
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		causes = joined.Unwrap()
	} else if cause := errors.Unwrap(err); cause != nil {
		causes = []error{cause}
	}
	var parts []string
	for _, cause := range causes {
		parts = append(parts, splitJoined(cause)...)
	}
	before, after, found := strings.Cut(err.Error(), strings.Join(parts, "\n"))
	if len(parts) == 0 || !found {
		return []string{err.Error()}
	}
	parts[0] = before + parts[0]
	parts[len(parts)-1] += after
	return parts
}
