package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/muster-k8s/muster/internal/analysis/snapshot"
	"github.com/muster-k8s/muster/internal/app/query"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/text"
)

func newSnapshot() *cobra.Command {
	command := &cobra.Command{
		Use:   "snapshot",
		Short: "Save what a plan needs of a cluster",
		Long: "Save what \"muster plan --snapshot\" needs of a cluster, as a Kubernetes List. It only reads. The file\n" +
			"has no Secret or ConfigMap, and digests in the place of environment values, commands and arguments.",
		Example: "  muster snapshot --context production --output-file production.json",
		Args:    cobra.NoArgs,
	}
	target := addClusterFlags(command)
	_ = command.Flags().MarkHidden("namespace")
	path := command.Flags().String("output-file", "", "where to write it (default standard output)")
	command.RunE = func(command *cobra.Command, _ []string) error {
		if target.namespace != "" {
			return errors.New("a snapshot has every namespace, since they share the nodes, so -n does not apply")
		}
		c, err := target.connect(command)
		if err != nil {
			return err
		}
		m := newProgressReporter(command)
		s, err := query.TakeSnapshot(command.Context(), c.client, m.countObjects)
		if m.clear(); err != nil {
			return err
		}
		for _, kind := range cluster.AllKinds() {
			if !s.Has[kind] {
				printNote(command, "Warning: %s cannot be listed, and are left out", kind.Resource())
			}
		}
		if *path == "" || *path == "-" {
			return s.Write(command.OutOrStdout())
		}
		if err := writeAtomically(*path, s); err != nil {
			return fmt.Errorf("writing %s: %w", *path, err)
		}
		printNote(command, "Saved %s and %s of %s in %s", text.Count(len(s.Of(cluster.KindNode)), "node"), text.Count(len(s.Of(cluster.KindPod)), "pod"), c, *path)
		return nil
	}
	return command
}

// writeAtomically leaves the file as it was unless all of it could be written. Only its owner may read it.
func writeAtomically(path string, s *snapshot.Snapshot) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return errors.New("it is not a plain file; leave out --output-file to use standard output")
	}
	draft, err := os.CreateTemp(filepath.Dir(path), ".snapshot-*")
	if err != nil {
		return errors.Unwrap(err)
	}
	defer os.Remove(draft.Name())
	if err := errors.Join(s.Write(draft), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), path)
}
