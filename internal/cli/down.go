package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/muster-k8s/muster/internal/app/localcluster"
)

func newDown() *cobra.Command {
	command := &cobra.Command{
		Use:     "down",
		Short:   "Stop a local cluster",
		Long:    "Stop a local cluster. Its data is kept for the next \"muster up\", unless you pass --purge.",
		Example: "  muster down\n  muster down --dir ./cluster --purge",
		Args:    cobra.NoArgs,
	}
	findFolder := addFolderFlag(command)
	purge := command.Flags().Bool("purge", false, "also remove the files that \"muster up\" created")
	command.RunE = func(command *cobra.Command, _ []string) error {
		folder, err := findFolder()
		if err != nil {
			return err
		}
		// The prefix must be read first, because a purge removes the file that records it.
		etcdPrefix := folder.EtcdPrefix()
		wasRunning, err := localcluster.Down(command.Context(), folder, *purge)
		switch {
		case errors.Is(err, localcluster.ErrNoCluster):
			printResult(command, "There is no cluster in %s.", folder)
		case err != nil:
			return err
		case *purge:
			printResult(command, "Removed the cluster in %s.", folder)
			if etcdPrefix != "" {
				printNote(command, "Its keys are still in your etcd. To remove them: etcdctl del --prefix %s/", etcdPrefix)
			}
		case wasRunning:
			printResult(command, "Stopped the cluster in %s. Its data stays.", folder)
		default:
			printResult(command, "The cluster in %s was not running.", folder)
		}
		return nil
	}
	return command
}
