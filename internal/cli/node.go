package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster-k8s/muster/internal/app/nodepool"
	"github.com/muster-k8s/muster/internal/core/text"
)

// nodeReadyTimeout is how long "node add" keeps waiting while no further node becomes ready.
const nodeReadyTimeout = 5 * time.Second

func newNode() *cobra.Command {
	return newGroup("node", "Add, fail and recover simulated nodes, or join real nodes",
		newNodeAdd(), newNodeFail(), newNodeRecover(), newNodeJoin())
}

func newNodeAdd() *cobra.Command {
	command := &cobra.Command{
		Use:   "add",
		Short: "Add simulated nodes",
		Long: "Add simulated nodes, which run no containers. They become ready only if the simnodes controller\n" +
			"is running, as it is under \"muster up\".",
		Example: "  muster node add --count 10\n" +
			"  muster node add --cpu 4 --memory 16Gi --zone zone-d --label pool=gpu --taint gpu=true:NoSchedule",
		Args: cobra.NoArgs,
	}
	var request nodepool.Request
	target := addClusterFlags(command)
	flags := command.Flags()
	flags.IntVar(&request.Count, "count", 1, "the number of nodes to add")
	cpu := flags.String("cpu", "32", "the CPU capacity of each node")
	memory := flags.String("memory", "128Gi", "the memory capacity of each node")
	flags.StringSliceVar(&request.Zones, "zone", nil, "a zone for the nodes; repeatable (default spread over the zones in use)")
	flags.StringToStringVar(&request.Labels, "label", nil, "a label, as key=value; repeatable")
	taints := flags.StringSlice("taint", nil, "a taint, as key=value:Effect or key:Effect; repeatable")
	flags.BoolVar(&request.Force, "force", false, "add the nodes, with a taint, even if the cluster has real nodes")

	command.RunE = func(command *cobra.Command, _ []string) (err error) {
		if request.Count < 1 || request.Count > maxNodes {
			return fmt.Errorf("--count must be between 1 and %d", maxNodes)
		}
		request.Capacity = corev1.ResourceList{}
		request.Capacity[corev1.ResourceCPU], err = parseQuantity("cpu", *cpu)
		if err != nil {
			return err
		}
		request.Capacity[corev1.ResourceMemory], err = parseQuantity("memory", *memory)
		if err != nil {
			return err
		}
		request.Taints, err = parseTaints(*taints)
		if err != nil {
			return err
		}
		conn, err := target.connect(command)
		if err != nil {
			return err
		}
		return addNodes(command, conn, request)
	}
	return command
}

func addNodes(command *cobra.Command, conn *connection, request nodepool.Request) error {
	existing, err := nodepool.Read(command.Context(), conn.client)
	if err != nil {
		return err
	}
	printNote(command, "Adding %s to %s", text.Count(request.Count, "simulated node"), conn)
	added, err := existing.Add(command.Context(), conn.client, request)
	notReady := 0
	if err == nil {
		notReady, err = nodepool.AwaitReady(command.Context(), conn.client, nodeReadyTimeout)
	}
	// These nodes exist even if another was refused or the wait failed, so they are listed in either case.
	for _, node := range added {
		printResult(command, "node/%s added in %s", node.Name, node.Labels[corev1.LabelTopologyZone])
	}
	if err == nil && notReady > 0 {
		printNote(command, "Not ready yet: %s. They need \"muster run --controllers simnodes\" and a node lifecycle controller.",
			text.Count(notReady, "node"))
	}
	return err
}

func parseQuantity(flag, value string) (resource.Quantity, error) {
	quantity, err := resource.ParseQuantity(value)
	if err != nil || quantity.Sign() <= 0 {
		return quantity, fmt.Errorf("--%s %s: that is not a positive quantity, such as 4, 500m or 16Gi", flag, value)
	}
	return quantity, nil
}

// parseTaints parses taints in the syntax of "kubectl taint": key=value:Effect or key:Effect.
func parseTaints(specs []string) ([]corev1.Taint, error) {
	effects := []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute}
	var taints []corev1.Taint
	for _, spec := range specs {
		keyValue, effect, _ := strings.Cut(spec, ":")
		key, value, _ := strings.Cut(keyValue, "=")
		if key == "" || !slices.Contains(effects, corev1.TaintEffect(effect)) {
			return nil, fmt.Errorf("--taint %s: write it as key=value:Effect, where the effect is one of %v", spec, effects)
		}
		taints = append(taints, corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffect(effect)})
	}
	return taints, nil
}
