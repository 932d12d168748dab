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

// terminal is a terminal, of which the last lines are drawn again and again.
type terminal struct {
	file *os.File
	// transient are those lines.
	transient []string
}

// terminalOf returns nil unless the writer is a terminal that may be coloured and redrawn.
func terminalOf(writer io.Writer) *terminal {
	file, isFile := writer.(*os.File)
	if !isFile || !term.IsTerminal(int(file.Fd())) || os.Getenv("NO_COLOR") != "" || os.Getenv("TERM") == "dumb" {
		return nil
	}
	return &terminal{file: file}
}

func (s *terminal) size() (width, height int) {
	if s != nil {
		if width, height, err := term.GetSize(int(s.file.Fd())); err == nil && width > 0 && height > 0 {
			return width, height
		}
	}
	return 100, 24
}

// wrapWidth is the width, or zero where there is no screen.
func (s *terminal) wrapWidth() (width int) {
	if s != nil {
		width, _ = s.size()
	}
	return width
}

// countRows is how many the lines take up, since the terminal wraps those that are too wide.
func countRows(lines []string, width int) (count int) {
	for _, line := range lines {
		count += max((ansi.StringWidth(line)+width-1)/width, 1)
	}
	return count
}

// draw replaces what it drew last with lines that stay, and below them others that it will replace.
func (s *terminal) draw(lasting, passing []string) {
	width, height := s.size()
	// What has scrolled off the top could not be taken back.
	for cut := len(passing) - 1; cut > 0 && countRows(passing, width) >= height; cut-- {
		passing = append(passing[:cut-1:cut-1], "…")
	}
	if len(lasting) == 0 && slices.Equal(passing, s.transient) {
		return
	}
	var frame strings.Builder
	if up := countRows(s.transient, width); up > 0 {
		frame.WriteString("\r" + ansi.CursorUp(up) + ansi.EraseScreenBelow)
	}
	for _, line := range slices.Concat(lasting, passing) {
		frame.WriteString(line + "\n")
	}
	_, _ = fmt.Fprint(s.file, frame.String())
	s.transient = passing
}
