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
	command := &cobra.Command{
		Use:   "fail NAME...",
		Short: "Stop the heartbeats of simulated nodes",
		Long: "Stop the heartbeats of simulated nodes, as if they had lost power. After the grace period, 50s by\n" +
			"default, a node's Ready condition becomes Unknown. Its pods are evicted when their tolerations expire.",
		Example: "  muster node fail node-1",
	}
	configureSetFailed(command, true, "has gone silent")
	return command
}

func newNodeRecover() *cobra.Command {
	command := &cobra.Command{
		Use:     "recover NAME...",
		Short:   "Resume the heartbeats of failed simulated nodes",
		Example: "  muster node recover node-1",
	}
	configureSetFailed(command, false, "is back")
	return command
}

// configureSetFailed adds the flags and the RunE that "node fail" and "node recover" share. The command prints
// successText after the name of each node that it changes.
func configureSetFailed(command *cobra.Command, failed bool, successText string) {
	target := addClusterFlags(command)
	command.Args = cobra.MinimumNArgs(1)
	command.ValidArgsFunction = target.completeNames(cluster.KindNode)
	command.RunE = func(command *cobra.Command, names []string) error {
		conn, err := target.connect(command)
		if err != nil {
			return err
		}
		// Every name is checked before the first write, so that a mistyped name changes no node.
		var writes []effect.Write
		for _, name := range names {
			write, err := nodepool.SetFailed(command.Context(), conn.client, strings.TrimPrefix(name, "node/"), failed)
			if err != nil {
				return err
			}
			writes = append(writes, write)
		}
		printNote(command, "Changing %s in %s", text.Count(len(writes), "node"), conn)
		for _, write := range writes {
			if _, err := conn.client.Do(command.Context(), &write); err != nil {
				return err
			}
			printResult(command, "%s %s", write.Ref, successText)
		}
		return nil
	}
}
