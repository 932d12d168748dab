package cli

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"
)

// progressReporter shows the progress of slow work on standard error, and nothing if it is quick.
type progressReporter struct {
	command    *cobra.Command
	terminal   *terminal
	nextUpdate time.Time
}

func newProgressReporter(command *cobra.Command) *progressReporter {
	return &progressReporter{command, terminalOf(command.ErrOrStderr()), time.Now().Add(time.Second)}
}

// due reports whether it is time for another line.
func (m *progressReporter) due() bool { return time.Now().After(m.nextUpdate) }

func (m *progressReporter) show(format string, args ...any) {
	if m.terminal == nil {
		printNote(m.command, format, args...)
		m.nextUpdate = time.Now().Add(5 * time.Second)
		return
	}
	m.terminal.draw(nil, []string{fmt.Sprintf(format, args...)})
	m.nextUpdate = time.Now().Add(200 * time.Millisecond)
}

func (m *progressReporter) countObjects(objects int) error {
	if m.due() {
		m.show("Reading: %d objects so far", objects)
	}
	return m.command.Context().Err()
}

func (m *progressReporter) clear() {
	if m.terminal != nil {
		m.terminal.draw(nil, nil)
	}
}
