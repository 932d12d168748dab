package cli

import (
	"cmp"
	"fmt"
	"net"
	"slices"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/muster-k8s/muster/internal/app/localcluster"
	"github.com/muster-k8s/muster/internal/app/nodepool"
	"github.com/muster-k8s/muster/internal/controller/simnode"
)

func newNodeJoin() *cobra.Command {
	command := &cobra.Command{
		Use:   "join NAME",
		Short: "Issue credentials and configuration for a real kubelet and kube-proxy",
		Long: "Write a folder of the credentials and configuration that an unmodified kubelet and kube-proxy need\n" +
			"to join a local cluster. The kubelet's credentials are valid only for the named node. To join another\n" +
			"host, start the cluster with \"muster up --listen\".",
		Example: "  muster up --detach --nodes 0 --listen 192.168.1.5:6443\n  muster node join worker-1",
		Args:    cobra.ExactArgs(1),
	}
	findFolder := addFolderFlag(command)
	outputDir := command.Flags().String("output-dir", "", "the folder to create (default NAME)")
	command.RunE = func(command *cobra.Command, args []string) error {
		name := args[0]
		if problems := validation.IsDNS1123Subdomain(name); len(problems) > 0 {
			return fmt.Errorf("%q cannot be a node's name: %s", name, problems[0])
		}
		folder, err := findFolder()
		if err != nil {
			return err
		}
		return joinNode(command, folder, name, cmp.Or(*outputDir, name))
	}
	return command
}

// joinNode writes a real node's credentials and configuration to outputDir, and prints how to use them.
func joinNode(command *cobra.Command, folder localcluster.Folder, name, outputDir string) error {
	server, err := folder.ServerForNodes()
	if err != nil {
		return err
	}
	target := &clusterFlags{kubeconfig: folder.Kubeconfig()}
	conn, err := target.connect(command)
	if err != nil {
		return err
	}
	nodes, err := nodepool.Read(command.Context(), conn.client)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(nodes.Simulated, func(node *corev1.Node) bool { return node.Name == name }) {
		return fmt.Errorf("%s is a simulated node; choose another name", name)
	}
	if err := folder.Join(command.Context(), name, server, outputDir); err != nil {
		return err
	}

	if slices.ContainsFunc(nodes.Simulated, func(node *corev1.Node) bool { return len(node.Spec.Taints) == 0 }) {
		printNote(command, "Warning: pods may still land on simulated nodes, and do nothing there. "+
			"To remove those: kubectl delete nodes -l %s", simnode.Label)
	}
	if net.ParseIP(server.Hostname()).IsLoopback() {
		printNote(command, "Warning: only this host can reach %s. "+
			"For a node elsewhere, start the cluster with --listen and join again.", server)
	}
	printNote(command, "Wrote %s, which holds keys. "+
		"In that folder on the node, with a container runtime and a CNI network, run as root:", outputDir)
	printResult(command, "kubelet --config kubelet.yaml --kubeconfig kubelet.kubeconfig --hostname-override %s", name)
	printResult(command, "kube-proxy --config kube-proxy.yaml")
	return nil
}
