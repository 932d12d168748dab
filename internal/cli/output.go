package cli

import (
	"encoding/json"
	"fmt"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/muster-k8s/muster/internal/words"
)

// schemaVersion is that of all JSON output.
const schemaVersion = 1

// result prints a line to standard output.
func result(command *cobra.Command, format string, args ...any) {
	_, _ = fmt.Fprintln(command.OutOrStdout(), words.Plain(fmt.Sprintf(format, args...)))
}

// note prints a line of progress to standard error.
func note(command *cobra.Command, format string, args ...any) {
	_, _ = fmt.Fprintln(command.ErrOrStderr(), words.Plain(fmt.Sprintf(format, args...)))
}

// shellWord quotes text if a shell would not take it as one word.
func shellWord(text string) string {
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
	formatText format = "text"
	formatJSON format = "json"
)

func (f *format) String() string { return string(*f) }
func (*format) Type() string     { return "format" }

func (f *format) Set(text string) error {
	if *f = format(text); *f != formatText && *f != formatJSON {
		return fmt.Errorf("it is %s or %s", formatText, formatJSON)
	}
	return nil
}

func addFormatFlag(command *cobra.Command) *format {
	f := formatText
	command.Flags().VarP(&f, "output", "o", "text or json")
	return &f
}

func printJSON[Report any](command *cobra.Command, report Report) error {
	encoder := json.NewEncoder(command.OutOrStdout())
	encoder.SetIndent("", "  ")
	return encoder.Encode(report)
}
