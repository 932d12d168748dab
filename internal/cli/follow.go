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

// follow waits until each rollout has ended or paused, and shows how they get on.
func follow(command *cobra.Command, c *connection, workloads []cluster.Ref, timeout time.Duration, show func([]status.Report)) ([]status.Report, error) {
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
	return reports, verdict(c, reports, "timed out after "+text.Duration(timeout)+", waiting for ")
}

// verdict turns the worst outcome into an exit status.
func verdict(c *connection, reports []status.Report, unfinished string) error {
	worst, names := status.Complete, map[status.Outcome][]string{}
	for _, report := range reports {
		worst = max(worst, report.Outcome)
		names[report.Outcome] = append(names[report.Outcome], c.name(report.Ref))
	}
	list := strings.Join(names[worst], ", ")
	switch worst {
	case status.Failed:
		return &outcomeError{exitStuck, "did not finish: " + list}
	case status.Running:
		return &outcomeError{exitStuck, unfinished + list}
	case status.Paused:
		return &outcomeError{exitPaused, "paused: " + list}
	default:
		return nil
	}
}

// showing returns what draws rollouts on a terminal, and elsewhere prints a line for each change.
func showing(command *cobra.Command, c *connection) func([]status.Report) {
	if s := screenOf(command.OutOrStdout()); s != nil {
		return drawing(s, c)
	}
	said := map[cluster.Ref]string{}
	return func(reports []status.Report) {
		for _, report := range reports {
			line, say := fmt.Sprintf("%s: %s", c.name(report.Ref), text.EscapeLine(report.Text)), note
			if report.Outcome != status.Running {
				say = result
			}
			if said[report.Ref] == line {
				continue
			}
			said[report.Ref] = line
			say(command, "%s", line)
			if next := report.NextCommand(c.flagsFor(report.Ref)); next != "" && report.Outcome != status.Running {
				note(command, "Next: %s", next)
			}
		}
	}
}

func drawing(s *screen, c *connection) func([]status.Report) {
	ended := map[cluster.Ref]bool{}
	return func(reports []status.Report) {
		var lasting, passing []string
		for i := range reports {
			switch report := &reports[i]; {
			case report.Outcome == status.Running:
				passing = append(passing, paint(s, c, report)...)
			case ended[report.Ref]:
			case report.Outcome == status.Complete && len(reports) > 1:
				ended[report.Ref], lasting = true, append(lasting, c.name(report.Ref)+": "+text.EscapeLine(report.Text))
			default:
				ended[report.Ref], lasting = true, append(lasting, paint(s, c, report)...)
			}
		}
		s.draw(lasting, passing)
	}
}

// paint draws a report for a screen, which may be nil.
func paint(s *screen, c *connection, report *status.Report) []string {
	width, _ := s.size()
	return status.Painter{Width: width, Colour: s != nil, Now: time.Now(), Flags: c.flagsFor(report.Ref)}.Paint(report)
}
