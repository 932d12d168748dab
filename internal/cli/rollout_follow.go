package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-k8s/muster/internal/analysis/status"
	"github.com/muster-k8s/muster/internal/app/query"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/text"
)

func addTimeoutFlag(command *cobra.Command) func() (time.Duration, error) {
	timeout := command.Flags().Duration("timeout", 0, "how long to wait; 0 is no limit")
	return func() (time.Duration, error) {
		if *timeout < 0 {
			return 0, errors.New("--timeout cannot be negative")
		}
		return *timeout, nil
	}
}

// followRollouts waits until each rollout has ended or paused, and shows how they get on.
func followRollouts(command *cobra.Command, c *connection, workloads []cluster.Ref, timeout time.Duration, show func([]status.Report)) ([]status.Report, error) {
	ctx := command.Context()
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	reports := query.FollowRollouts(ctx, c.client, workloads, show)
	if err := command.Context().Err(); err != nil {
		return nil, err
	}
	return reports, rolloutExitError(c, reports, "timed out after "+text.Duration(timeout)+", waiting for ")
}

// rolloutExitError turns the worst outcome into an exit status.
func rolloutExitError(c *connection, reports []status.Report, unfinished string) error {
	worst, names := status.Complete, map[status.Outcome][]string{}
	for _, report := range reports {
		worst = max(worst, report.Outcome)
		names[report.Outcome] = append(names[report.Outcome], c.displayName(report.Ref))
	}
	list := strings.Join(names[worst], ", ")
	switch worst {
	case status.Failed:
		return &exitStatusError{exitStuck, "did not finish: " + list}
	case status.Running:
		return &exitStatusError{exitStuck, unfinished + list}
	case status.Paused:
		return &exitStatusError{exitPaused, "paused: " + list}
	default:
		return nil
	}
}

// newRolloutDisplay returns what draws rollouts on a terminal, and elsewhere prints a line for each change.
func newRolloutDisplay(command *cobra.Command, c *connection) func([]status.Report) {
	if s := terminalOf(command.OutOrStdout()); s != nil {
		return newTerminalDisplay(s, c)
	}
	said := map[cluster.Ref]string{}
	return func(reports []status.Report) {
		for _, report := range reports {
			line, say := fmt.Sprintf("%s: %s", c.displayName(report.Ref), text.EscapeLine(report.Text)), printNote
			if report.Outcome != status.Running {
				say = printResult
			}
			if said[report.Ref] == line {
				continue
			}
			said[report.Ref] = line
			say(command, "%s", line)
			if next := report.NextCommand(c.flagsFor(report.Ref)); next != "" && report.Outcome != status.Running {
				printNote(command, "Next: %s", next)
			}
		}
	}
}

func newTerminalDisplay(s *terminal, c *connection) func([]status.Report) {
	ended := map[cluster.Ref]bool{}
	return func(reports []status.Report) {
		var lasting, passing []string
		for i := range reports {
			switch report := &reports[i]; {
			case report.Outcome == status.Running:
				passing = append(passing, renderRollout(s, c, report)...)
			case ended[report.Ref]:
			case report.Outcome == status.Complete && len(reports) > 1:
				ended[report.Ref], lasting = true, append(lasting, c.displayName(report.Ref)+": "+text.EscapeLine(report.Text))
			default:
				ended[report.Ref], lasting = true, append(lasting, renderRollout(s, c, report)...)
			}
		}
		s.draw(lasting, passing)
	}
}

// renderRollout draws a report for a screen, which may be nil.
func renderRollout(s *terminal, c *connection, report *status.Report) []string {
	width, _ := s.size()
	return status.Painter{Width: width, Colour: s != nil, Now: time.Now(), Flags: c.flagsFor(report.Ref)}.Paint(report)
}
