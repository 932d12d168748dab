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
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/core/text"
)

const (
	// controllerTimeout is how long a command waits for a controller to observe a change.
	controllerTimeout      = 20 * time.Second
	controllerPollInterval = 50 * time.Millisecond
)

// rolloutRequest implements promote, abort and retry. Each writes a request as an annotation on the newest
// revision, and then waits for the controller to handle it.
type rolloutRequest struct {
	verb rollout.Verb
	// successText ends the message "revision 4 is ...".
	successText string
	// revision and step hold --revision and --step. If one is given and does not match the rollout, nothing is
	// written.
	revision int64
	step     int
}

func newRolloutPromote() *cobra.Command {
	command := &cobra.Command{
		Use:   "promote KIND/NAME",
		Short: "End a rollout's current pause",
		Long: "End a rollout's current pause, so that it continues with its next step. Without --full, the command\n" +
			"is refused if the rollout is not at a pause. Pass --revision and --step, as \"muster rollout status\"\n" +
			"suggests, to make sure that it ends only the pause that you saw.",
		Example: "  muster rollout promote deploy/web --revision 4 --step 2\n  muster rollout promote ds/agent --full",
	}
	request := &rolloutRequest{verb: rollout.Promote, successText: "promoted"}
	request.configure(command)
	full := command.Flags().Bool("full", false, "skip all the remaining steps")
	command.Flags().IntVar(&request.step, "step", 0, "refuse unless the rollout is at this step, counting from 1")
	command.PreRun = func(*cobra.Command, []string) {
		if *full {
			request.verb = rollout.PromoteFull
			request.successText = "promoted past all its steps"
		}
	}
	return command
}

func newRolloutAbort() *cobra.Command {
	command := &cobra.Command{
		Use:   "abort KIND/NAME",
		Short: "Return every pod to the stable revision",
		Long: "Return every pod to the stable revision, without changing the workload's spec. The abort stays in\n" +
			"effect until you run \"muster rollout retry\" or change the pod template.",
		Example: "  muster rollout abort deploy/web",
	}
	request := &rolloutRequest{
		verb:        rollout.Abort,
		successText: "aborted; its template is still in the spec, so revert it at its source",
	}
	request.configure(command)
	return command
}

func newRolloutRetry() *cobra.Command {
	command := &cobra.Command{
		Use:     "retry KIND/NAME",
		Short:   "Restart an aborted rollout, or end the hold on a failed one",
		Example: "  muster rollout retry deploy/web",
	}
	request := &rolloutRequest{verb: rollout.Retry, successText: "tried again"}
	request.configure(command)
	return command
}

// configure adds the flags and the RunE that the three commands share.
func (r *rolloutRequest) configure(command *cobra.Command) {
	target := addClusterFlags(command)
	command.Flags().Int64Var(&r.revision, "revision", 0, "refuse unless this is the revision being rolled out")
	command.Args = cobra.RangeArgs(1, 2)
	command.ValidArgsFunction = target.completeRefs(rolloutKinds)
	command.RunE = func(command *cobra.Command, args []string) error {
		conn, report, err := readRollout(command, target, args)
		if err != nil {
			return err
		}
		if err := r.send(command, conn, report); err != nil {
			return fmt.Errorf("cannot %s %s: %w", command.Name(), report.Ref, err)
		}
		return nil
	}
}

// send writes the request, and checks that it took effect. The initial report is the one read when the command
// started.
func (r *rolloutRequest) send(command *cobra.Command, conn *connection, initial status.Report) error {
	report, err := awaitController(command.Context(), conn, initial)
	if err != nil {
		return err
	}
	write, err := r.buildWrite(command, &initial, &report)
	if err != nil {
		return err
	}
	printNote(command, "Changing %s in %s", report.Ref, conn)
	if _, err := conn.client.Do(command.Context(), &write); err != nil {
		return err
	}
	report.MarkUnobserved() // The report predates the write, so awaitController must read the rollout again.
	after, err := awaitController(command.Context(), conn, report)
	if err != nil {
		return fmt.Errorf("the request is stored, but %w", err)
	}
	if !report.RequestTookEffect(r.verb, &after) {
		return fmt.Errorf("it changed meanwhile: %s", after.Text)
	}
	printResult(command, "%s: revision %d is %s", report.Ref, report.Status.Revision, r.successText)
	return nil
}

// buildWrite returns the write that makes the request, or an error if the rollout is not in the state that the
// user expects or would refuse the request.
func (r *rolloutRequest) buildWrite(command *cobra.Command, initial, report *status.Report) (effect.Write, error) {
	current := &report.Status
	if current.Tracked() && command.Flags().Changed("revision") && current.Revision != r.revision {
		return effect.Write{}, fmt.Errorf("revision %d is being rolled out, not %d", current.Revision, r.revision)
	}
	write, err := report.Request(r.verb)
	if err != nil {
		return effect.Write{}, err
	}
	if command.Flags().Changed("step") && current.Step.Number != r.step {
		return effect.Write{}, fmt.Errorf("it is at step %d, not %d", current.Step.Number, r.step)
	}
	// Two users may promote the same pause. If the controller handles the first request while the second command
	// is in awaitController, the rollout can reach its next pause, and the second request would end a pause that
	// nobody saw.
	before := &initial.Status
	pauseChanged := before.Tracked() && (before.Revision != current.Revision || before.Step.Pauses != current.Step.Pauses)
	if r.verb == rollout.Promote && pauseChanged {
		return effect.Write{}, errors.New("it has just moved on to another pause")
	}
	return write, nil
}

// awaitController polls the rollout until its controller has observed the latest change and handled every
// request. If the given report already shows that, it is returned as it is.
func awaitController(ctx context.Context, conn *connection, report status.Report) (status.Report, error) {
	if !report.Unobserved {
		return report, nil
	}
	ref := report.Ref
	var readErr error
	isObserved := func(context.Context) (bool, error) {
		report, readErr = query.Rollout(ctx, conn.client, ref)
		return !report.Unobserved, readErr
	}
	err := wait.PollUntilContextTimeout(ctx, controllerPollInterval, controllerTimeout, true, isObserved)
	// Interrupted is also true of a read that timed out, for which the controller is not to blame.
	if wait.Interrupted(err) && readErr == nil && ctx.Err() == nil {
		err = fmt.Errorf("its controller has not answered in %s", text.Duration(controllerTimeout))
	}
	return report, err
}
