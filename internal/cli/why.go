package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/spf13/cobra"

	"github.com/muster-k8s/muster/internal/analysis/unread"
	"github.com/muster-k8s/muster/internal/analysis/why"
	"github.com/muster-k8s/muster/internal/app/query"
	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/core/cluster"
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
			"Exit status: 0 nothing is stuck, 1 error or cannot tell, 3 stuck, 4 paused.",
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

// whyAnswer is what "muster why" has found. Its JSON is the command's.
type whyAnswer struct {
	SchemaVersion int `json:"schemaVersion"`
	// Objects has the worst first. It is never nil, so that JSON has a list.
	Objects []why.Explanation `json:"objects"`
	// Unread has everything that the answer needed and could not read. It is never nil either.
	Unread []unread.Item `json:"unread"`

	// state is the worst of the objects' states, and at least Undetermined if some objects could not be listed.
	state why.State
}

func newWhyAnswer(explanations []why.Explanation, unsurveyed []unread.Item) *whyAnswer {
	answer := &whyAnswer{
		SchemaVersion: schemaVersion,
		Objects:       append([]why.Explanation{}, explanations...),
		Unread:        append([]unread.Item{}, unsurveyed...),
	}
	if len(unsurveyed) > 0 {
		answer.state = why.Undetermined
	}
	for _, explanation := range explanations {
		answer.state = max(answer.state, explanation.State)
		for _, item := range explanation.Unread {
			if !slices.Contains(answer.Unread, item) {
				answer.Unread = append(answer.Unread, item)
			}
		}
	}
	return answer
}

// exitError returns the error that sets the exit status, or nil.
func (a *whyAnswer) exitError() error {
	switch a.state {
	case why.Stuck:
		return &exitStatusError{status: exitStuck}
	case why.Undetermined:
		return errors.New("cannot tell, because " + strings.Join(unread.Messages(a.Unread), "; "))
	case why.Waiting:
		return &exitStatusError{status: exitPaused}
	default:
		return nil
	}
}

func (w *whyCommand) run(config registry.Config, format outputFormat) error {
	question := query.Question{Namespace: w.conn.listNamespace(w.allNamespaces), AboutNode: w.ref.Kind == cluster.KindNode}
	state, err := query.ReadCluster(w.Context(), w.conn.config, w.conn.client, question)
	if err != nil {
		return err
	}
	answer, err := w.explain(&why.Explainer{
		View:      state.View,
		Details:   state.Details,
		Gaps:      state.Gaps,
		Now:       time.Now(),
		ManagedBy: state.ManagedBy,
		Config:    config,
		Flags:     w.conn.flagsFor,
	})
	// An interrupt makes the remaining reads fail, which is no reason to print an answer without them.
	if err := cmp.Or(w.Context().Err(), err); err != nil {
		return err
	}
	if format == formatJSON {
		if err := printJSON(w.Command, answer); err != nil {
			return err
		}
	} else {
		w.printText(answer)
	}
	return answer.exitError()
}

func (w *whyCommand) explain(explainer *why.Explainer) (*whyAnswer, error) {
	if !w.hasName() {
		namespace := w.conn.listNamespace(w.allNamespaces)
		return newWhyAnswer(explainer.Survey(namespace), explainer.Unsurveyed(namespace)), nil
	}
	ref := w.ref
	if ref.Kind.Namespaced() {
		ref.Namespace = w.conn.namespace
	}
	if object := explainer.View.Get(ref); object != nil {
		return newWhyAnswer([]why.Explanation{explainer.Explain(object)}, nil), nil
	}
	if gap, found := explainer.Gaps[ref.Kind]; found && !ref.Kind.Namespaced() {
		return nil, errors.New(gap.Message)
	}
	// A direct read shows whether the object does not exist, or was created after its kind was listed.
	if _, err := query.Get(w.Context(), w.conn.client, ref); err != nil {
		return nil, describeReadError(ref, err)
	}
	return nil, fmt.Errorf("%s has only just appeared; ask again", ref)
}

// printText prints a paragraph for each explanation, and one for what could not be read. If no name was given, the
// objects that are still progressing are only listed.
func (w *whyCommand) printText(answer *whyAnswer) {
	tty := terminalOf(w.OutOrStdout())
	var paragraphs, progressing []string
	for _, explanation := range answer.Objects {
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
		summary := "Nothing is stuck"
		if len(answer.Unread) > 0 {
			summary = "Nothing that could be read is stuck"
		}
		paragraphs = []string{text.EscapeLine(summary + w.conn.scopeSuffix(w.allNamespaces) + ".")}
	}
	if len(progressing) > 0 {
		paragraphs = append(paragraphs, text.EscapeLine("On the way: "+text.List(progressing)+"."))
	}
	var notRead []string
	for _, message := range unread.Messages(answer.Unread) {
		notRead = append(notRead, text.EscapeLine("Not read: "+message+"."))
	}
	if len(notRead) > 0 {
		paragraphs = append(paragraphs, strings.Join(notRead, "\n"))
	}
	_, _ = fmt.Fprintln(w.OutOrStdout(), strings.Join(paragraphs, "\n\n"))
}
