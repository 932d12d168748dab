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

// terminal is a terminal, of which the last lines are drawn again and again.
type terminal struct {
	file *os.File
	// transient holds the lines that the next call of draw will erase.
	transient []string
}

// terminalOf returns nil unless the writer is a terminal that may be coloured and redrawn.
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

// wrapWidth is the width, or zero where there is no screen.
func (t *terminal) wrapWidth() int {
	if t == nil {
		return 0
	}
	width, _ := t.size()
	return width
}

// countRows is how many the lines take up, since the terminal wraps those that are too wide.
func countRows(lines []string, width int) (rows int) {
	for _, line := range lines {
		rows += max((ansi.StringWidth(line)+width-1)/width, 1)
	}
	return rows
}

// draw replaces what it drew last with lines that stay, and below them others that it will replace.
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
