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

// screen is a terminal, of which the last lines are drawn again and again.
type screen struct {
	file *os.File
	// drawn are those lines.
	drawn []string
}

// screenOf returns nil unless the writer is a terminal that may be coloured and redrawn.
func screenOf(writer io.Writer) *screen {
	file, isFile := writer.(*os.File)
	if !isFile || !term.IsTerminal(int(file.Fd())) || os.Getenv("NO_COLOR") != "" || os.Getenv("TERM") == "dumb" {
		return nil
	}
	return &screen{file: file}
}

func (s *screen) size() (width, height int) {
	if s != nil {
		if width, height, err := term.GetSize(int(s.file.Fd())); err == nil && width > 0 && height > 0 {
			return width, height
		}
	}
	return 100, 24
}

// wrapAt is the width, or zero where there is no screen.
func (s *screen) wrapAt() (width int) {
	if s != nil {
		width, _ = s.size()
	}
	return width
}

// rows is how many the lines take up, since the terminal wraps those that are too wide.
func rows(lines []string, width int) (count int) {
	for _, line := range lines {
		count += max((ansi.StringWidth(line)+width-1)/width, 1)
	}
	return count
}

// draw replaces what it drew last with lines that stay, and below them others that it will replace.
func (s *screen) draw(lasting, passing []string) {
	width, height := s.size()
	// What has scrolled off the top could not be taken back.
	for cut := len(passing) - 1; cut > 0 && rows(passing, width) >= height; cut-- {
		passing = append(passing[:cut-1:cut-1], "…")
	}
	if len(lasting) == 0 && slices.Equal(passing, s.drawn) {
		return
	}
	var frame strings.Builder
	if up := rows(s.drawn, width); up > 0 {
		frame.WriteString("\r" + ansi.CursorUp(up) + ansi.EraseScreenBelow)
	}
	for _, line := range slices.Concat(lasting, passing) {
		frame.WriteString(line + "\n")
	}
	_, _ = fmt.Fprint(s.file, frame.String())
	s.drawn = passing
}
