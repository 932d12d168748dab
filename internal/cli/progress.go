package cli

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"
)

const (
	// progressDelay is how long work may take before any progress is shown.
	progressDelay = time.Second
	// A terminal's progress line is redrawn in place, so it can change more often than lines in a log.
	terminalProgressInterval = 200 * time.Millisecond
	logProgressInterval      = 5 * time.Second
)

// progressReporter shows the progress of slow work on standard error. It shows nothing if the work ends quickly.
type progressReporter struct {
	command *cobra.Command
	// terminal is nil if standard error is not a terminal.
	terminal   *terminal
	nextUpdate time.Time
}

func newProgressReporter(command *cobra.Command) *progressReporter {
	return &progressReporter{
		command:    command,
		terminal:   terminalOf(command.ErrOrStderr()),
		nextUpdate: time.Now().Add(progressDelay),
	}
}

// due reports whether it is time to call show. It lets callers in a tight loop avoid building the arguments.
func (p *progressReporter) due() bool { return time.Now().After(p.nextUpdate) }

func (p *progressReporter) show(format string, args ...any) {
	if p.terminal == nil {
		printNote(p.command, format, args...)
		p.nextUpdate = time.Now().Add(logProgressInterval)
		return
	}
	p.terminal.draw(nil, []string{fmt.Sprintf(format, args...)})
	p.nextUpdate = time.Now().Add(terminalProgressInterval)
}

// countObjects is the progress callback for reading a cluster or a snapshot. It returns an error once the
// command has been interrupted, which stops the reading.
func (p *progressReporter) countObjects(objects int) error {
	if p.due() {
		p.show("Reading: %d objects so far", objects)
	}
	return p.command.Context().Err()
}

// counter returns the progress callback for a number of simulations, which the plural noun names.
func (p *progressReporter) counter(noun string) func(done, total int) {
	return func(done, total int) {
		if p.due() {
			p.show("Planning: %d of %d %s", done, total, noun)
		}
	}
}

// clear erases the progress line from a terminal.
func (p *progressReporter) clear() {
	if p.terminal != nil {
		p.terminal.draw(nil, nil)
	}
}
