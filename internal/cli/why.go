package cli

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/spf13/cobra"

	"github.com/muster-k8s/muster/internal/analysis/why"
	"github.com/muster-k8s/muster/internal/app/query"
	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/core/text"
	"github.com/muster-k8s/muster/scheduler"
)

// whyCommand is "muster why".
type whyCommand struct {
	*cobra.Command
	conn *connection
	// ref is the object to explain. It is zero if no name was given, and then everything that is stuck is explained.
	ref           cluster.Ref
	allNamespaces bool
}

func newWhy(plugins []scheduler.Registration) *cobra.Command {
	command := &cobra.Command{
		Use:   "why [KIND/NAME]",
		Short: "Explain why a workload, a pod or a node drain is stuck, and how to fix it",
		Long: "Explain why a Deployment, ReplicaSet, StatefulSet, DaemonSet, pod or node drain is stuck, and how\n" +
			"to fix it. Without a name, explain everything that is stuck. This command works on any cluster, and\n" +
			"changes nothing.\n\n" +
			"Exit status: 0 nothing is stuck, 1 error, 3 stuck, 4 paused.",
		Example: "  muster why deploy/web\n  muster why node/node-1\n  muster why -A -o json",
		Args:    cobra.MaximumNArgs(2),
	}
	target := addClusterFlags(command)
	output := addFormatFlag(command)
	allNamespaces := addAllNamespacesFlag(command)
	getConfig := addSchedulerConfigFlag(command, plugins)
	command.ValidArgsFunction = target.completeRefs(why.Kinds)
	command.RunE = func(command *cobra.Command, args []string) error {
		config, err := getConfig()
		if err != nil {
			return err
		}
		w := &whyCommand{Command: command, allNamespaces: *allNamespaces}
		if len(args) > 0 {
			w.ref, err = parseRef(args, why.Kinds)
			if err != nil {
				return err
			}
			if w.allNamespaces {
				return errors.New("-A is for all that is stuck, and takes no name")
			}
		}
		w.conn, err = target.connect(command)
		if err != nil {
			return err
		}
		return w.run(config, *output)
	}
	return command
}

func (w *whyCommand) hasName() bool { return w.ref != cluster.Ref{} }

func (w *whyCommand) run(config registry.Config, format outputFormat) error {
	explainer, err := w.newExplainer(config)
	if err != nil {
		return err
	}
	explanations, err := w.explain(explainer)
	if err != nil {
		return err
	}
	if format == formatJSON {
		if err := w.printJSON(explanations); err != nil {
			return err
		}
	} else {
		w.printText(explanations)
	}
	// The explainer ignores reads that fail, so an interrupt may have left the explanations incomplete.
	if err := w.Context().Err(); err != nil {
		return err
	}
	return whyExitError(explanations)
}

// newExplainer reads the cluster, and prints a warning about the kinds that the user may not list.
func (w *whyCommand) newExplainer(config registry.Config) (*why.Explainer, error) {
	state, err := query.ReadCluster(w.Context(), w.conn.config, w.conn.client, w.conn.listNamespace(w.allNamespaces))
	if err != nil {
		return nil, err
	}
	if len(state.Forbidden) > 0 {
		printNote(w.Command, "Warning: you may not list %s across the cluster, so some causes cannot be followed",
			text.List(state.Forbidden))
	}
	managedBy, known := w.conn.readManagedBy(w.Context())
	if !known {
		managedBy = state.GuessManagedBy()
	}
	return &why.Explainer{
		View:      state.View,
		Details:   state,
		Partial:   state.Partial,
		Now:       time.Now(),
		ManagedBy: managedBy,
		Config:    config,
		Flags:     w.conn.flagsFor,
	}, nil
}

// explain returns the explanations, with the worst first.
func (w *whyCommand) explain(explainer *why.Explainer) ([]why.Explanation, error) {
	if !w.hasName() {
		return explainer.Survey(w.conn.listNamespace(w.allNamespaces)), nil
	}
	ref := w.ref
	if ref.Kind.Namespaced() {
		ref.Namespace = w.conn.namespace
	}
	if object := explainer.View.Get(ref); object != nil {
		return []why.Explanation{explainer.Explain(object)}, nil
	}
	// A direct read shows why the view lacks the object: it does not exist, the user may not read it, or it was
	// created after its kind was listed.
	if _, err := w.conn.client.Do(w.Context(), new(effect.Read(ref))); err != nil {
		return nil, describeReadError(ref, err)
	}
	return nil, fmt.Errorf("%s has only just appeared; ask again", ref)
}

func (w *whyCommand) printJSON(explanations []why.Explanation) error {
	if explanations == nil {
		explanations = []why.Explanation{} // An empty list must be encoded as [], not null.
	}
	return printJSON(w.Command, struct {
		SchemaVersion int               `json:"schemaVersion"`
		Objects       []why.Explanation `json:"objects"`
	}{schemaVersion, explanations})
}

// printText prints a paragraph for each explanation. If no name was given, the objects that are still progressing
// are only listed, in a last paragraph.
func (w *whyCommand) printText(explanations []why.Explanation) {
	tty := terminalOf(w.OutOrStdout())
	var paragraphs, progressing []string
	for _, explanation := range explanations {
		name := w.conn.displayName(explanation.Ref)
		if !w.hasName() && explanation.State == why.Progressing {
			progressing = append(progressing, name)
			continue
		}
		headline := explanation.Headline(name, time.Now())
		if tty != nil {
			headline = ansi.Style{}.Bold().Styled(headline)
		}
		lines := append([]string{headline}, explanation.Lines(tty.wrapWidth())...)
		paragraphs = append(paragraphs, strings.Join(lines, "\n"))
	}
	if len(paragraphs) == 0 {
		paragraphs = []string{text.EscapeLine("Nothing is stuck" + w.conn.scopeSuffix(w.allNamespaces) + ".")}
	}
	if len(progressing) > 0 {
		paragraphs = append(paragraphs, text.EscapeLine("On the way: "+text.List(progressing)+"."))
	}
	_, _ = fmt.Fprintln(w.OutOrStdout(), strings.Join(paragraphs, "\n\n"))
}

// whyExitError returns the error that sets the exit status, or nil. The worst explanation must be first.
func whyExitError(explanations []why.Explanation) error {
	if len(explanations) == 0 {
		return nil
	}
	switch explanations[0].State {
	case why.Stuck:
		return &exitStatusError{status: exitStuck}
	case why.Waiting:
		return &exitStatusError{status: exitPaused}
	default:
		return nil
	}
}
