package cli

import (
	"context"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/driver/live"
)

// completionTimeout is how long a shell may hang on a cluster that does not answer.
const completionTimeout = 2 * time.Second

func completeFlag(command *cobra.Command, flag string, complete cobra.CompletionFunc) {
	if err := command.RegisterFlagCompletionFunc(flag, complete); err != nil {
		panic(err)
	}
}

// completeOneOf completes a word, or the last of a list with commas.
func completeOneOf[Word ~string](choices ...Word) cobra.CompletionFunc {
	return func(_ *cobra.Command, _ []string, typed string) (offers []string, _ cobra.ShellCompDirective) {
		for _, choice := range choices {
			offers = append(offers, typed[:strings.LastIndex(typed, ",")+1]+string(choice))
		}
		return offers, cobra.ShellCompDirectiveNoFileComp
	}
}

func (f *clusterFlags) completeContexts(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	config, _ := f.loader().RawConfig() // if it is unreadable, there is nothing to offer
	return slices.Sorted(maps.Keys(config.Contexts)), cobra.ShellCompDirectiveNoFileComp
}

// completeNames completes the name of an object of one kind. A cluster that is out of reach has none.
func (f *clusterFlags) completeNames(kind cluster.Kind) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(command.Context(), completionTimeout)
		defer cancel()
		command.SetContext(ctx)
		command.SetErr(io.Discard)
		var names []string
		if c, err := f.connect(command); err == nil {
			_ = c.client.Each(ctx, kind, live.Scope{Namespace: c.namespace}, func(object cluster.APIObject) error {
				names = append(names, object.GetName())
				return nil
			})
		}
		return completeOneOf(names...)(command, args, typed)
	}
}

// completeRefs completes KIND/NAME, the kind first.
func (f *clusterFlags) completeRefs(kinds []cluster.Kind) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, typed string) (offers []string, _ cobra.ShellCompDirective) {
		kindText, _, hasKind := strings.Cut(typed, "/")
		if len(args) == 0 && !hasKind {
			for _, kind := range kinds {
				offers = append(offers, kind.Short()+"/")
			}
			return offers, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
		}
		prefix := kindText + "/"
		if len(args) > 0 {
			prefix = ""
		}
		if ref, err := parseRef(slices.Concat(args, []string{prefix + "any"}), kinds); err == nil {
			names, _ := f.completeNames(ref.Kind)(command, args, "")
			for _, name := range names {
				offers = append(offers, prefix+name)
			}
		}
		return offers, cobra.ShellCompDirectiveNoFileComp
	}
}
