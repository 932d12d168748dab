package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/cluster"
	"github.com/muster-k8s/muster/internal/effect"
	"github.com/muster-k8s/muster/internal/simnode"
	"github.com/muster-k8s/muster/internal/words"
)

func newNodeFail() *cobra.Command {
	return newNodeSwitch(&cobra.Command{
		Use:   "fail NAME...",
		Short: "Make simulated nodes go silent",
		Long: "Make simulated nodes go silent, as if they had lost power. After the grace period, 50s by\n" +
			"default, a node turns Unknown, and its pods are evicted when their tolerations run out.",
		Example: "  muster node fail node-1",
	}, new("true"), "has gone silent")
}

func newNodeRecover() *cobra.Command {
	return newNodeSwitch(&cobra.Command{
		Use:     "recover NAME...",
		Short:   "Bring failed simulated nodes back",
		Example: "  muster node recover node-1",
	}, nil, "is back")
}

// newNodeSwitch completes a command that sets the failed annotation, or removes it if failed is nil.
func newNodeSwitch(command *cobra.Command, failed *string, outcome string) *cobra.Command {
	target := addClusterFlags(command)
	command.Args = cobra.MinimumNArgs(1)
	command.RunE = func(command *cobra.Command, names []string) error {
		connection, err := target.connect(command)
		if err != nil {
			return err
		}
		var writes []effect.Write
		for _, name := range names {
			node, err := connection.client.Do(command.Context(), new(effect.Read(cluster.NodeRef(strings.TrimPrefix(name, "node/")))))
			if err != nil {
				return err
			}
			if !simnode.IsSimulated(node.(*corev1.Node)) {
				return fmt.Errorf("%s is not a simulated node", name)
			}
			writes = append(writes, effect.Patch(node, effect.Fields{"metadata": effect.Fields{"annotations": effect.Fields{simnode.FailedAnnotation: failed}}}))
		}
		note(command, "Changing %s in %s", words.Count(len(writes), "node"), connection)
		for _, write := range writes {
			if _, err := connection.client.Do(command.Context(), &write); err != nil {
				return err
			}
			result(command, "%s %s", write.Ref, outcome)
		}
		return nil
	}
	return command
}
