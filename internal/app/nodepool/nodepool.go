// Package nodepool adds simulated nodes to a cluster through its API server, and makes them fail and recover.
// The simnode controller acts as their kubelet. Start with Read and the Add method of its result.
package nodepool

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster-k8s/muster/internal/controller/simnode"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/driver/live"
)

// Nodes holds the nodes that a cluster had when Read listed them.
type Nodes struct{ Simulated, Real []*corev1.Node }

// Read lists the cluster's nodes, and separates the simulated ones from the real ones.
func Read(ctx context.Context, client *live.Client) (Nodes, error) {
	objects, err := client.List(ctx, cluster.KindNode)
	if err != nil {
		return Nodes{}, fmt.Errorf("listing nodes: %w", err)
	}
	var f Nodes
	for _, object := range objects {
		node := object.(*corev1.Node)
		if simnode.IsSimulated(node) {
			f.Simulated = append(f.Simulated, node)
		} else {
			f.Real = append(f.Real, node)
		}
	}
	return f, nil
}

// RequireNoRealNodes returns an error if the cluster has a real node, because real workloads could then be scheduled
// to simulated nodes.
func (f Nodes) RequireNoRealNodes() error {
	if len(f.Real) == 0 {
		return nil
	}
	return fmt.Errorf("this cluster has a real node (%s), and its pods could land on simulated ones, "+
		"where they would look ready and do nothing", f.Real[0].Name)
}

// SetFailed returns the write that stops a simulated node's heartbeats, or resumes them. The caller sends it.
func SetFailed(ctx context.Context, client *live.Client, name string, failed bool) (effect.Write, error) {
	node, err := client.Do(ctx, new(effect.Read(cluster.NodeRef(name))))
	if err != nil {
		return effect.Write{}, err
	}
	if !simnode.IsSimulated(node.(*corev1.Node)) {
		return effect.Write{}, fmt.Errorf("%s is not a simulated node", name)
	}
	var value *string
	if failed {
		value = new("true")
	}
	return effect.Annotate(node, effect.MapChanges{simnode.FailedAnnotation: value}), nil
}

// AwaitReady waits until every simulated node is ready for pods. It gives up, without an error, when the number
// of nodes that are not ready has stayed the same for the timeout. It returns that number.
func AwaitReady(ctx context.Context, client *live.Client, timeout time.Duration) (waiting int, err error) {
	var lastProgress time.Time
	err = wait.PollUntilContextCancel(ctx, 25*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		nodes, err := Read(ctx, client)
		if err != nil {
			return false, err
		}
		// A list costs the API server more the more nodes there are, so a large cluster is polled less often.
		time.Sleep(time.Duration(len(nodes.Simulated)) * 200 * time.Microsecond)
		notStarted := slices.DeleteFunc(nodes.Simulated, hasStarted)
		if len(notStarted) != waiting {
			waiting = len(notStarted)
			lastProgress = time.Now()
		}
		return waiting == 0 || time.Since(lastProgress) > timeout, nil
	})
	return waiting, err
}

// hasStarted reports whether a node is Ready and has lost its not-ready and unreachable taints. A node that
// the user has failed or made NotReady also counts, since waiting would not change it.
func hasStarted(node *corev1.Node) bool {
	if simnode.HasFailed(node) || cluster.NodeReadiness(node) == corev1.ConditionFalse {
		return true
	}
	tainted := slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
		return taint.Key == corev1.TaintNodeNotReady || taint.Key == corev1.TaintNodeUnreachable
	})
	return cluster.NodeReadiness(node) == corev1.ConditionTrue && !tainted
}
