package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster-k8s/muster/internal/analysis/status"
	"github.com/muster-k8s/muster/internal/app/query"
	"github.com/muster-k8s/muster/internal/controller/rollout"
	"github.com/muster-k8s/muster/internal/core/text"
)

// controllerTimeout is how long a controller may take to answer a change.
const controllerTimeout = 20 * time.Second

// rolloutRequest is a command that asks something of a rollout.
type rolloutRequest struct {
	verb rollout.Verb
	// successText completes "revision 4 is".
	successText string
	// If given, revision and step are where the user believes the rollout to be.
	revision int64
	step     int
}

func newRolloutPromote() *cobra.Command {
	r := &rolloutRequest{verb: rollout.Promote, successText: "promoted"}
	command := r.configure(&cobra.Command{
		Use:   "promote KIND/NAME",
		Short: "End the pause that a rollout is in",
		Long: "End the pause that a rollout is in. It is refused outside a pause. With --revision and --step,\n" +
			"as \"muster rollout status\" suggests, it is also refused at any other pause than the one you saw.",
		Example: "  muster rollout promote deploy/web --revision 4 --step 2\n  muster rollout promote ds/agent --full",
	})
	full := command.Flags().Bool("full", false, "skip all the steps that are left")
	command.Flags().IntVar(&r.step, "step", 0, "refuse unless the rollout is at this step, counting from 1")
	command.PreRun = func(*cobra.Command, []string) {
		if *full {
			r.verb, r.successText = rollout.PromoteFull, "promoted past all its steps"
		}
	}
	return command
}

func newRolloutAbort() *cobra.Command {
	return (&rolloutRequest{verb: rollout.Abort, successText: "aborted; its template is still in the spec, so revert it at its source"}).configure(&cobra.Command{
		Use:     "abort KIND/NAME",
		Short:   "Return every pod to the stable revision",
		Long:    "Return every pod to the stable revision. The spec is left as it is, and the abort lasts until a\nretry or a new template.",
		Example: "  muster rollout abort deploy/web",
	})
}

func newRolloutRetry() *cobra.Command {
	return (&rolloutRequest{verb: rollout.Retry, successText: "tried again"}).configure(&cobra.Command{
		Use:     "retry KIND/NAME",
		Short:   "Start an aborted rollout again, or lift the hold on a failed one",
		Example: "  muster rollout retry deploy/web",
	})
}

func (r *rolloutRequest) configure(command *cobra.Command) *cobra.Command {
	target := addClusterFlags(command)
	command.Flags().Int64Var(&r.revision, "revision", 0, "refuse unless this is the revision being rolled out")
	command.Args, command.ValidArgsFunction = cobra.RangeArgs(1, 2), target.completeRefs(rolloutKinds)
	command.RunE = func(command *cobra.Command, args []string) error {
		c, report, err := readRollout(command, target, args)
		if err != nil {
			return err
		}
		if err := r.send(command, c, report); err != nil {
			return fmt.Errorf("cannot %s %s: %w", command.Name(), report.Ref, err)
		}
		return nil
	}
	return command
}

func (r *rolloutRequest) send(command *cobra.Command, c *connection, seen status.Report) error {
	report, err := awaitController(command.Context(), c, seen)
	if err != nil {
		return err
	}
	write, err := report.Request(r.verb)
	before, current := &seen.Status, &report.Status
	movedOn := before.Tracked() && (before.Revision != current.Revision || before.Step.Pauses != current.Step.Pauses)
	switch {
	case current.Tracked() && command.Flags().Changed("revision") && current.Revision != r.revision:
		return fmt.Errorf("revision %d is being rolled out, not %d", current.Revision, r.revision)
	case err != nil:
		return err
	case command.Flags().Changed("step") && current.Step.Number != r.step:
		return fmt.Errorf("it is at step %d, not %d", current.Step.Number, r.step)
	case r.verb == rollout.Promote && movedOn:
		return errors.New("it has just moved on to another pause")
	}
	printNote(command, "Changing %s in %s", report.Ref, c)
	if _, err := c.client.Do(command.Context(), &write); err != nil {
		return err
	}
	report.MarkUnobserved()
	after, err := awaitController(command.Context(), c, report)
	if err != nil {
		return fmt.Errorf("the request is stored, but %w", err)
	}
	if !report.Obeyed(r.verb, &after) {
		return fmt.Errorf("it changed meanwhile: %s", after.Text)
	}
	printResult(command, "%s: revision %d is %s", report.Ref, current.Revision, r.successText)
	return nil
}

// awaitController returns the report once the controller has answered the last change.
func awaitController(ctx context.Context, c *connection, report status.Report) (status.Report, error) {
	if !report.Unobserved {
		return report, nil
	}
	ref := report.Ref
	err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, controllerTimeout, true, func(context.Context) (_ bool, err error) {
		report, err = query.Rollout(ctx, c.client, ref)
		return !report.Unobserved, err
	})
	if wait.Interrupted(err) && ctx.Err() == nil {
		err = fmt.Errorf("its controller has not answered in %s", text.Duration(controllerTimeout))
	}
	return report, err
}
