package cli

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/muster-k8s/muster/internal/core/text"
)

// schemaVersion is that of all JSON output.
const schemaVersion = 1

// printResult prints a line to standard output.
func printResult(command *cobra.Command, format string, args ...any) {
	_, _ = fmt.Fprintln(command.OutOrStdout(), text.Escape(fmt.Sprintf(format, args...)))
}

// printNote prints a line of progress to standard error.
func printNote(command *cobra.Command, format string, args ...any) {
	_, _ = fmt.Fprintln(command.ErrOrStderr(), text.Escape(fmt.Sprintf(format, args...)))
}

// shellQuote quotes text if a shell would not take it as one word.
func shellQuote(text string) string {
	special := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("/._-+,:@", r)
	}
	if !strings.ContainsFunc(text, special) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// format is the value of -o.
type format string

const (
	formatText     format = "text"
	formatJSON     format = "json"
	formatMarkdown format = "markdown"
	formatHTML     format = "html"
)

type formatFlag struct {
	format
	allowed []string
}

func (f *formatFlag) String() string { return string(f.format) }
func (*formatFlag) Type() string     { return "format" }

func (f *formatFlag) Set(text string) error {
	if f.format = format(text); !slices.Contains(f.allowed, text) {
		return fmt.Errorf("it is one of %s", strings.Join(f.allowed, ", "))
	}
	return nil
}

// addFormatFlag adds -o, for text, JSON and any others.
func addFormatFlag(command *cobra.Command, others ...format) *format {
	f := &formatFlag{format: formatText}
	for _, name := range append([]format{formatText, formatJSON}, others...) {
		f.allowed = append(f.allowed, string(name))
	}
	command.Flags().VarP(f, "output", "o", "one of "+strings.Join(f.allowed, ", "))
	completeFlag(command, "output", completeOneOf(f.allowed...))
	return &f.format
}

func printJSON[Report any](command *cobra.Command, report Report) error {
	encoder := json.NewEncoder(command.OutOrStdout())
	encoder.SetIndent("", "  ")
	return encoder.Encode(report)
}
