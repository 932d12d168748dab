package cli

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
)

// schemaVersion is that of all JSON output.
const schemaVersion = 1

// result prints a line to standard output.
func result(command *cobra.Command, format string, args ...any) {
	_, _ = fmt.Fprintln(command.OutOrStdout(), plain(fmt.Sprintf(format, args...)))
}

// note prints a line of progress to standard error.
func note(command *cobra.Command, format string, args ...any) {
	_, _ = fmt.Fprintln(command.ErrOrStderr(), plain(fmt.Sprintf(format, args...)))
}

// plain spells out the characters that a terminal would obey, since lines carry text
// from files and clusters.
func plain(text string) string {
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

func plural(count int, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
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
