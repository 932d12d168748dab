package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-k8s/muster/internal/app/nodepool"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/core/text"
)

func newNodeFail() *cobra.Command {
	return configureSetFailed(&cobra.Command{
		Use:   "fail NAME...",
		Short: "Make simulated nodes go silent",
		Long: "Make simulated nodes go silent, as if they had lost power. After the grace period, 50s by\n" +
			"default, a node turns Unknown, and its pods are evicted when their tolerations run out.",
		Example: "  muster node fail node-1",
	}, true, "has gone silent")
}

func newNodeRecover() *cobra.Command {
	return configureSetFailed(&cobra.Command{
		Use:     "recover NAME...",
		Short:   "Bring failed simulated nodes back",
		Example: "  muster node recover node-1",
	}, false, "is back")
}

// configureSetFailed completes a command that fails nodes or brings them back.
func configureSetFailed(command *cobra.Command, failed bool, outcome string) *cobra.Command {
	target := addClusterFlags(command)
	command.Args, command.ValidArgsFunction = cobra.MinimumNArgs(1), target.completeNames(cluster.KindNode)
	command.RunE = func(command *cobra.Command, names []string) error {
		connection, err := target.connect(command)
		if err != nil {
			return err
		}
		var writes []effect.Write
		for _, name := range names {
			write, err := nodepool.SetFailed(command.Context(), connection.client, strings.TrimPrefix(name, "node/"), failed)
			if err != nil {
				return err
			}
			writes = append(writes, write)
		}
		printNote(command, "Changing %s in %s", text.Count(len(writes), "node"), connection)
		for _, write := range writes {
			if _, err := connection.client.Do(command.Context(), &write); err != nil {
				return err
			}
			printResult(command, "%s %s", write.Ref, outcome)
		}
		return nil
	}
	return command
}
