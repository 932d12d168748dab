package cli

import (
	"context"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-k8s/muster/internal/analysis/snapshot"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/driver/live"
)

// completionTimeout limits how long a shell waits for completions from a cluster that does not respond.
const completionTimeout = 2 * time.Second

// completeFlag registers the completion of a flag's value. It panics if the command has no such flag.
func completeFlag(command *cobra.Command, flag string, complete cobra.CompletionFunc) {
	if err := command.RegisterFlagCompletionFunc(flag, complete); err != nil {
		panic(err)
	}
}

// completeOneOf completes a single word, or the last item of a comma-separated list, from fixed choices.
func completeOneOf[Word ~string](choices ...Word) cobra.CompletionFunc {
	return func(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		earlierItems := typed[:strings.LastIndex(typed, ",")+1]
		var completions []string
		for _, choice := range choices {
			completions = append(completions, earlierItems+string(choice))
		}
		return completions, cobra.ShellCompDirectiveNoFileComp
	}
}

func (f *clusterFlags) completeContexts(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	config, _ := f.loader().RawConfig() // An unreadable kubeconfig gives no completions.
	return slices.Sorted(maps.Keys(config.Contexts)), cobra.ShellCompDirectiveNoFileComp
}

// completeNames completes the name of an object of the given kind.
func (f *clusterFlags) completeNames(kind cluster.Kind) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		return completeOneOf(f.collect(command, cluster.APIObject.GetName, kind)...)(command, args, typed)
	}
}

// completeHelmReleases completes the name of a release that has a workload in the namespace.
func (f *clusterFlags) completeHelmReleases(command *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
	releaseOf := func(object cluster.APIObject) string { return object.GetAnnotations()[snapshot.HelmReleaseName] }
	names := f.collect(command, releaseOf, cluster.KindDeployment, cluster.KindStatefulSet, cluster.KindDaemonSet)
	slices.Sort(names)
	return slices.Compact(names), cobra.ShellCompDirectiveNoFileComp
}

// collect returns a word for each object of some kinds in the namespace, unless that word is empty. It ignores errors
// and prints no warnings, so an unreachable cluster gives no completions.
func (f *clusterFlags) collect(command *cobra.Command, wordOf func(cluster.APIObject) string, kinds ...cluster.Kind) []string {
	ctx, cancel := context.WithTimeout(command.Context(), completionTimeout)
	defer cancel()
	command.SetContext(ctx)
	command.SetErr(io.Discard)
	conn, err := f.connect(command)
	if err != nil {
		return nil
	}
	var words []string
	for _, kind := range kinds {
		_ = conn.client.Each(ctx, kind, live.Scope{Namespace: conn.namespace}, func(object cluster.APIObject) error {
			if word := wordOf(object); word != "" {
				words = append(words, word)
			}
			return nil
		})
	}
	return words
}

// completeRefs completes KIND/NAME or KIND NAME. It offers kinds until one has been typed, and then names.
func (f *clusterFlags) completeRefs(kinds []cluster.Kind) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		var completions []string
		kindText, _, hasKind := strings.Cut(typed, "/")
		if len(args) == 0 && !hasKind {
			for _, kind := range kinds {
				completions = append(completions, kind.Short()+"/")
			}
			return completions, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
		}
		prefix := kindText + "/"
		if len(args) > 0 {
			prefix = ""
		}
		// With a placeholder for the name, parsing finds the kind, and fails if a name was already given.
		ref, err := parseRef(slices.Concat(args, []string{prefix + "any"}), kinds)
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		names, _ := f.completeNames(ref.Kind)(command, args, "")
		for _, name := range names {
			completions = append(completions, prefix+name)
		}
		return completions, cobra.ShellCompDirectiveNoFileComp
	}
}
