package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-k8s/muster/internal/apply"
	"github.com/muster-k8s/muster/internal/cluster"
	"github.com/muster-k8s/muster/internal/manifest"
	"github.com/muster-k8s/muster/internal/progress"
	"github.com/muster-k8s/muster/internal/words"
)

func newApply() *cobra.Command {
	command := &cobra.Command{
		Use:   "apply -f PATH",
		Short: "Apply manifests, and follow their rollouts",
		Long: "Apply manifests by server-side apply, and follow every rollout to its end. Everything is\n" +
			"checked before anything is written.\n\n" +
			"Exit status: 0 done, 1 error, 3 stuck or timed out, 4 paused.",
		Example: "  muster apply -f examples/web.yaml\n  muster apply -R -f manifests/ --timeout 5m\n  helm template shop ./chart | muster apply -f -",
		Args:    cobra.NoArgs,
	}
	target, source := addClusterFlags(command), addSourceFlags(command)
	wait := command.Flags().Bool("wait", true, "follow the rollouts")
	timeout := command.Flags().Duration("timeout", 0, "how long to follow them; 0 is no limit")
	force := command.Flags().Bool("force-conflicts", false, "take over fields that another manager has set")

	command.RunE = func(command *cobra.Command, _ []string) error {
		switch {
		case !source().IsSet():
			return errors.New("name the manifests with -f or -k")
		case *timeout < 0:
			return errors.New("--timeout cannot be negative")
		}
		objects, err := source().Read()
		if err != nil {
			return err
		}
		connection, err := target.connect(command)
		if err != nil {
			return err
		}
		note(command, "Applying %s to %s", words.Count(len(objects), "object"), connection)
		workloads, err := applyObjects(command, connection, objects, *force, result)
		if err != nil || !*wait {
			return err
		}
		return follow(command, connection, workloads, *timeout)
	}
	return command
}

// applyObjects prints a line for each object, and returns those that have rollouts.
func applyObjects(command *cobra.Command, c *connection, objects []manifest.Object, force bool, say func(*cobra.Command, string, ...any)) ([]cluster.Ref, error) {
	var workloads []cluster.Ref
	err := apply.Apply(command.Context(), c.config, objects, apply.Options{
		Namespace: c.namespace, Enforced: c.namespaceIsExplicit, Force: force,
		OnApplied: func(r apply.Result) {
			say(command, "%s", r)
			kind, known := cluster.ParseKind(r.Object.GetKind())
			ref := cluster.Ref{Kind: kind, Namespace: r.Object.GetNamespace(), Name: r.Object.GetName()}
			if known && progress.Follows(kind) && kind.GroupVersion().String() == r.Object.GetAPIVersion() && !slices.Contains(workloads, ref) {
				workloads = append(workloads, ref)
			}
		},
	})
	return workloads, err
}

func follow(command *cobra.Command, c *connection, workloads []cluster.Ref, timeout time.Duration) error {
	ctx := command.Context()
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	name := func(ref cluster.Ref) string {
		if ref.Namespace != c.namespace {
			return fmt.Sprintf("%s in %s", ref, ref.Namespace)
		}
		return ref.String()
	}
	states := progress.Follow(ctx, c.client, workloads, func(ref cluster.Ref, state progress.State) {
		if state.Outcome == progress.Running {
			note(command, "%s: %s", name(ref), state.Text)
		} else {
			result(command, "%s: %s", name(ref), state.Text)
		}
	})
	if err := command.Context().Err(); err != nil {
		return err
	}
	worst, names := progress.Complete, map[progress.Outcome][]string{}
	for i, state := range states {
		worst = max(worst, state.Outcome)
		names[state.Outcome] = append(names[state.Outcome], name(workloads[i]))
	}
	list := strings.Join(names[worst], ", ")
	switch worst {
	case progress.Failed:
		return &outcomeError{exitStuck, "did not finish: " + list}
	case progress.Running:
		return &outcomeError{exitStuck, fmt.Sprintf("timed out after %s, waiting for %s", timeout, list)}
	case progress.Paused:
		return &outcomeError{exitPaused, "paused until \"kubectl rollout resume\": " + list}
	default:
		return nil
	}
}
