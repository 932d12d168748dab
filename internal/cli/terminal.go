package cli

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"
)

// The default size applies when the output is not a terminal, or the terminal does not report its size.
const (
	defaultWidth  = 100
	defaultHeight = 24
)

// terminal redraws the last lines of a terminal in place. A nil *terminal stands for output that is not a
// terminal, and supports every method except draw.
type terminal struct {
	file *os.File
	// transient holds the lines that the next call of draw will erase.
	transient []string
}

// terminalOf returns nil if the writer is not a terminal, or if NO_COLOR or TERM=dumb rules out escape sequences.
func terminalOf(writer io.Writer) *terminal {
	file, isFile := writer.(*os.File)
	if !isFile || !term.IsTerminal(int(file.Fd())) {
		return nil
	}
	if os.Getenv("NO_COLOR") != "" || os.Getenv("TERM") == "dumb" {
		return nil
	}
	return &terminal{file: file}
}

func (t *terminal) size() (width, height int) {
	if t == nil {
		return defaultWidth, defaultHeight
	}
	width, height, err := term.GetSize(int(t.file.Fd()))
	if err != nil || width <= 0 || height <= 0 {
		return defaultWidth, defaultHeight
	}
	return width, height
}

// wrapWidth returns the column at which to wrap text. It is zero, meaning no wrapping, if the output is not a
// terminal.
func (t *terminal) wrapWidth() int {
	if t == nil {
		return 0
	}
	width, _ := t.size()
	return width
}

// countRows returns the number of rows that the lines occupy on a terminal, which wraps those that are too wide.
func countRows(lines []string, width int) (rows int) {
	for _, line := range lines {
		rows += max((ansi.StringWidth(line)+width-1)/width, 1)
	}
	return rows
}

// draw erases the transient lines of the previous call. It then prints the permanent lines, which stay,
// followed by the new transient lines.
func (t *terminal) draw(permanent, transient []string) {
	width, height := t.size()
	// Lines that scroll off the top cannot be erased, so the transient lines are truncated until they fit.
	for len(transient) > 1 && countRows(transient, width) >= height {
		transient = slices.Concat(transient[:len(transient)-2], []string{"…"})
	}
	if len(permanent) == 0 && slices.Equal(transient, t.transient) {
		return
	}
	var frame strings.Builder
	if rows := countRows(t.transient, width); rows > 0 {
		frame.WriteString("\r" + ansi.CursorUp(rows) + ansi.EraseScreenBelow)
	}
	for _, line := range slices.Concat(permanent, transient) {
		frame.WriteString(line + "\n")
	}
	_, _ = fmt.Fprint(t.file, frame.String())
	t.transient = transient
}
