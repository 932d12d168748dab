package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/spf13/cobra"

	"github.com/muster-k8s/muster/internal/analysis/why"
	"github.com/muster-k8s/muster/internal/app/query"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/core/text"
	"github.com/muster-k8s/muster/scheduler"
)

func newWhy(plugins []scheduler.Registration) *cobra.Command {
	command := &cobra.Command{
		Use:   "why [KIND/NAME]",
		Short: "Say what something is stuck on, and what would mend it",
		Long: "Say what a Deployment, ReplicaSet, StatefulSet, DaemonSet, pod or a node's drain is stuck on, and\n" +
			"what would mend it. With no name, do so for all that is stuck. It works on any cluster, and only reads.\n\n" +
			"Exit status: 0 nothing is stuck, 1 error, 3 stuck, 4 paused.",
		Example: "  muster why deploy/web\n  muster why node/node-1\n  muster why -A -o json",
		Args:    cobra.MaximumNArgs(2),
	}
	target, output, allNamespaces := addClusterFlags(command), addFormatFlag(command), addAllNamespacesFlag(command)
	schedulerConfig := addSchedulerConfigFlag(command, plugins)
	command.ValidArgsFunction = target.completeRefs(why.Kinds)
	command.RunE = func(command *cobra.Command, args []string) error {
		var ref cluster.Ref
		config, err := schedulerConfig()
		if err == nil && len(args) > 0 {
			if ref, err = parseRef(args, why.Kinds); err == nil && *allNamespaces {
				err = errors.New("-A is for all that is stuck, and takes no name")
			}
		}
		if err != nil {
			return err
		}
		c, err := target.connect(command)
		if err != nil {
			return err
		}
		e, err := newExplainer(command, c, *allNamespaces)
		if err != nil {
			return err
		}
		e.Config = config
		found, err := explain(command.Context(), c, e, ref, *allNamespaces)
		if err != nil {
			return err
		}
		if *output == formatJSON {
			err = printJSON(command, struct {
				SchemaVersion int               `json:"schemaVersion"`
				Objects       []why.Explanation `json:"objects"`
			}{schemaVersion, append([]why.Explanation{}, found...)})
		} else {
			printExplanations(command, c, found, ref.Kind == 0, *allNamespaces)
		}
		return cmp.Or(err, command.Context().Err(), whyExitError(found))
	}
	return command
}

func newExplainer(command *cobra.Command, c *connection, allNamespaces bool) (*why.Explainer, error) {
	reading, err := query.ReadCluster(command.Context(), c.config, c.client, c.listNamespace(allNamespaces))
	if err != nil {
		return nil, err
	}
	if len(reading.Forbidden) > 0 {
		printNote(command, "Warning: you may not list %s across the cluster, so some causes cannot be followed", text.List(reading.Forbidden))
	}
	service, known := c.readManagedBy(command.Context())
	if !known {
		service = reading.GuessManagedBy()
	}
	return &why.Explainer{View: reading.View, Details: reading, Partial: reading.Partial, Now: time.Now(), ManagedBy: service, Flags: c.flagsFor}, nil
}

func explain(ctx context.Context, c *connection, e *why.Explainer, ref cluster.Ref, allNamespaces bool) ([]why.Explanation, error) {
	if ref.Kind == 0 {
		return e.Survey(c.listNamespace(allNamespaces)), nil
	}
	if ref.Kind.Namespaced() {
		ref.Namespace = c.namespace
	}
	object := e.View.Get(ref)
	if object == nil {
		_, err := c.client.Do(ctx, new(effect.Read(ref)))
		return nil, c.describeReadError(ref, cmp.Or(err, fmt.Errorf("%s has only just appeared; ask again", ref)))
	}
	return []why.Explanation{e.Explain(object)}, nil
}

func printExplanations(command *cobra.Command, c *connection, found []why.Explanation, survey, allNamespaces bool) {
	s := terminalOf(command.OutOrStdout())
	var blocks, moving []string
	for _, x := range found {
		if survey && x.State == why.Progressing {
			moving = append(moving, c.displayName(x.Ref))
			continue
		}
		headline := x.Headline(c.displayName(x.Ref), time.Now())
		if s != nil {
			headline = ansi.Style{}.Bold().Styled(headline)
		}
		blocks = append(blocks, strings.Join(append([]string{headline}, x.Lines(s.wrapWidth())...), "\n"))
	}
	if len(blocks) == 0 {
		blocks = []string{text.EscapeLine("Nothing is stuck" + c.scopeSuffix(allNamespaces) + ".")}
	}
	if len(moving) > 0 {
		blocks = append(blocks, text.EscapeLine("On the way: "+text.List(moving)+"."))
	}
	_, _ = fmt.Fprintln(command.OutOrStdout(), strings.Join(blocks, "\n\n"))
}

func whyExitError(found []why.Explanation) error {
	switch {
	case len(found) > 0 && found[0].State == why.Stuck:
		return &exitStatusError{status: exitStuck}
	case len(found) > 0 && found[0].State == why.Waiting:
		return &exitStatusError{status: exitPaused}
	}
	return nil
}
