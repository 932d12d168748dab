package cli

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"
)

// meter shows the progress of slow work on standard error, and nothing if it is quick.
type meter struct {
	command *cobra.Command
	screen  *screen
	next    time.Time
}

func newMeter(command *cobra.Command) *meter {
	return &meter{command, screenOf(command.ErrOrStderr()), time.Now().Add(time.Second)}
}

// due reports whether it is time for another line.
func (m *meter) due() bool { return time.Now().After(m.next) }

func (m *meter) show(format string, args ...any) {
	if m.screen == nil {
		note(m.command, format, args...)
		m.next = time.Now().Add(5 * time.Second)
		return
	}
	m.screen.draw(nil, []string{fmt.Sprintf(format, args...)})
	m.next = time.Now().Add(200 * time.Millisecond)
}

func (m *meter) countObjects(objects int) error {
	if m.due() {
		m.show("Reading: %d objects so far", objects)
	}
	return m.command.Context().Err()
}

func (m *meter) clear() {
	if m.screen != nil {
		m.screen.draw(nil, nil)
	}
}
