package cli

import (
	"cmp"
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-k8s/muster/internal/analysis/status"
	"github.com/muster-k8s/muster/internal/app/query"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/text"
)

var rolloutKinds = workload.RolloutKinds()

func newRollout() *cobra.Command {
	return newGroup("rollout", "Watch, promote, abort and retry rollouts",
		newRolloutList(), newRolloutStatus(), newRolloutPromote(), newRolloutAbort(), newRolloutRetry())
}

func newRolloutList() *cobra.Command {
	command := &cobra.Command{
		Use:     "list",
		Short:   "List Deployments, StatefulSets and DaemonSets, and where their rollouts stand",
		Example: "  muster rollout list\n  muster rollout list -A -o json",
		Args:    cobra.NoArgs,
	}
	target, output, allNamespaces := addClusterFlags(command), addFormatFlag(command), addAllNamespacesFlag(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		c, err := target.connect(command)
		if err != nil {
			return err
		}
		reports, err := query.Rollouts(command.Context(), c.client, c.listNamespace(*allNamespaces))
		switch {
		case err != nil:
			return err
		case *output == formatJSON:
			list := struct {
				SchemaVersion int              `json:"schemaVersion"`
				Workloads     []status.Summary `json:"workloads"`
			}{schemaVersion, []status.Summary{}}
			for _, report := range reports {
				list.Workloads = append(list.Workloads, report.Summary())
			}
			return printJSON(command, list)
		case len(reports) == 0:
			printNote(command, "There are no workloads%s.", c.scopeSuffix(*allNamespaces))
			return nil
		}
		return printRollouts(command, reports, *allNamespaces)
	}
	return command
}

func printRollouts(command *cobra.Command, reports []status.Report, withNamespace bool) error {
	table := tabwriter.NewWriter(command.OutOrStdout(), 0, 0, 3, ' ', 0)
	row := func(cells ...string) {
		if !withNamespace {
			cells = cells[1:]
		}
		_, _ = fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	row("NAMESPACE", "NAME", "STATE", "STEP", "REVISION", "UPDATED", "AVAILABLE")
	for _, report := range reports {
		s := report.Summary()
		step, revision := "-", fmt.Sprint(s.Revision)
		position := report.Status.Step
		if current, ok := position.Current(); ok {
			step = fmt.Sprintf("%d/%d: %s", position.Number, len(position.Steps), current)
		}
		if left := time.Until(position.PauseEnds); left > 0 {
			step += ", " + text.Duration(left.Round(time.Second)) + " left"
		}
		if s.StableRevision != 0 && s.StableRevision != s.Revision {
			revision = fmt.Sprintf("%d → %d", s.StableRevision, s.Revision)
		}
		row(s.Namespace, report.Ref.String(), string(s.Reason), step, revision,
			fmt.Sprintf("%d/%d", s.Pods.Updated, s.Pods.Wanted), fmt.Sprintf("%d/%d", s.Pods.Available, s.Pods.Wanted))
	}
	return table.Flush()
}

func newRolloutStatus() *cobra.Command {
	command := &cobra.Command{
		Use:   "status KIND/NAME",
		Short: "Show a rollout's steps, revisions and pods, and wait for it",
		Long: "Show a rollout's steps, revisions and pods, and wait until it ends or reaches a manual pause.\n\n" +
			"Exit status: 0 done, 1 error, 3 held, aborted or timed out, 4 paused. With --watch=false, a\n" +
			"rollout that is still on its way gives 0.",
		Example: "  muster rollout status deploy/web\n  muster rollout status sts/db --watch=false -o json",
		Args:    cobra.RangeArgs(1, 2),
	}
	target, output, timeout := addClusterFlags(command), addFormatFlag(command), addTimeoutFlag(command)
	command.ValidArgsFunction = target.completeRefs(rolloutKinds)
	watch := command.Flags().BoolP("watch", "w", true, "wait for the rollout")
	command.RunE = func(command *cobra.Command, args []string) error {
		limit, err := timeout()
		if err != nil {
			return err
		}
		c, report, err := readRollout(command, target, args)
		if err != nil {
			return err
		}
		if *watch {
			show := func([]status.Report) {}
			if *output != formatJSON {
				show = newRolloutDisplay(command, c)
			}
			var reports []status.Report
			if reports, err = followRollouts(command, c, []cluster.Ref{report.Ref}, limit, show); reports == nil {
				return err
			}
			report = reports[0]
		} else if report.Outcome != status.Running {
			err = rolloutExitError(c, []status.Report{report}, "")
		}
		switch {
		case *output == formatJSON:
			return cmp.Or(printRollout(command, &report), err)
		case !*watch:
			_, _ = fmt.Fprintln(command.OutOrStdout(), strings.Join(renderRollout(terminalOf(command.OutOrStdout()), c, &report), "\n"))
		}
		return err
	}
	return command
}

func printRollout(command *cobra.Command, report *status.Report) error {
	return printJSON(command, struct {
		SchemaVersion int `json:"schemaVersion"`
		status.Summary
	}{schemaVersion, report.Summary()})
}

// readRollout connects, and reads the workload that the arguments name.
func readRollout(command *cobra.Command, target *clusterFlags, args []string) (*connection, status.Report, error) {
	ref, err := parseRef(args, rolloutKinds)
	if err != nil {
		return nil, status.Report{}, err
	}
	c, err := target.connect(command)
	if err != nil {
		return nil, status.Report{}, err
	}
	ref.Namespace = c.namespace
	report, err := query.Rollout(command.Context(), c.client, ref)
	if err != nil {
		return nil, report, c.describeReadError(ref, err)
	}
	managedBy, known := c.readManagedBy(command.Context())
	if report.Policy.Given && known && !managedBy.Manages(report.Object) {
		printNote(command, "Warning: %s", managedBy.WhyUnmanaged(report.Object))
	}
	return c, report, nil
}
