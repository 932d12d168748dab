// Package nodepool adds simulated nodes to a real cluster.
package nodepool

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster-k8s/muster/internal/controller/simnode"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/driver/live"
)

const (
	defaultZoneCount = 3
	parallelCreates  = 16
)

// Fleet is a cluster's nodes.
type Fleet struct{ Simulated, Real []*corev1.Node }

// Read lists the nodes.
func Read(ctx context.Context, client *live.Client) (Fleet, error) {
	objects, err := client.List(ctx, cluster.KindNode)
	if err != nil {
		return Fleet{}, fmt.Errorf("listing nodes: %w", err)
	}
	var f Fleet
	for _, object := range objects {
		if node := object.(*corev1.Node); simnode.IsSimulated(node) {
			f.Simulated = append(f.Simulated, node)
		} else {
			f.Real = append(f.Real, node)
		}
	}
	return f, nil
}

// Request asks for simulated nodes.
type Request struct {
	simnode.Template
	Count int
	// Zones are filled evenly. If there are none, those that simulated nodes are in are.
	Zones []string
	// Force allows simulated nodes beside real ones. They are then tainted.
	Force bool
}

// DefaultZones returns the first zone names.
func DefaultZones(count int) []string {
	zones := make([]string, count)
	for i := range zones {
		zones[i] = simnode.ZoneName(i)
	}
	return zones
}

// RefuseReal fails if there is a real node.
func (f Fleet) RefuseReal() error {
	if len(f.Real) == 0 {
		return nil
	}
	return fmt.Errorf("this cluster has a real node (%s), and its pods could land on simulated ones, where they would look ready and do nothing", f.Real[0].Name)
}

// SetFailed returns the write that makes a simulated node go silent, or brings it back.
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
	return effect.Annotate(node, effect.Fields{simnode.FailedAnnotation: value}), nil
}

// Add creates the nodes, under the lowest numbers that are free, and returns them.
func (f Fleet) Add(ctx context.Context, client *live.Client, request Request) ([]*corev1.Node, error) {
	if err := f.RefuseReal(); err != nil {
		if !request.Force {
			return nil, fmt.Errorf("%w; \"muster node add --force\" adds them with a taint", err)
		}
		request.Taints = append(slices.Clip(request.Taints), corev1.Taint{Key: simnode.Label, Value: "true", Effect: corev1.TaintEffectNoSchedule})
	}
	nodes := f.newNodes(request)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelCreates)
	for _, node := range nodes {
		group.Go(func() error {
			_, err := client.Do(ctx, new(effect.Create(node)))
			return err
		})
	}
	return nodes, group.Wait()
}

func (f Fleet) newNodes(request Request) []*corev1.Node {
	taken, inZone := map[string]bool{}, map[string]int{}
	for _, node := range slices.Concat(f.Simulated, f.Real) {
		taken[node.Name] = true
		if zone := node.Labels[corev1.LabelTopologyZone]; zone != "" && simnode.IsSimulated(node) {
			inZone[zone]++
		}
	}
	zones := request.Zones
	if len(zones) == 0 {
		zones = slices.Sorted(maps.Keys(inZone))
	}
	if len(zones) == 0 {
		zones = DefaultZones(defaultZoneCount)
	}
	var nodes []*corev1.Node
	for number := 0; len(nodes) < request.Count; number++ {
		if name := simnode.NodeName(number); !taken[name] {
			zone := slices.MinFunc(zones, func(a, b string) int { return inZone[a] - inZone[b] })
			inZone[zone]++
			nodes = append(nodes, request.Node(name, zone))
		}
	}
	return nodes
}

// AwaitReady waits until every simulated node has reported and takes pods. It gives
// up when none has for the given time, and returns how many are left.
func AwaitReady(ctx context.Context, client *live.Client, patience time.Duration) (waiting int, err error) {
	var lastProgress time.Time
	err = wait.PollUntilContextCancel(ctx, 25*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		f, err := Read(ctx, client)
		if err != nil {
			return false, err
		}
		// Listing is not free, so a large fleet is looked at less often.
		time.Sleep(time.Duration(len(f.Simulated)) * 200 * time.Microsecond)
		if count := len(slices.DeleteFunc(f.Simulated, hasStarted)); count != waiting {
			waiting, lastProgress = count, time.Now()
		}
		return waiting == 0 || time.Since(lastProgress) > patience, nil
	})
	return waiting, err
}

// hasStarted is also true of a node that someone has made unready on purpose.
func hasStarted(node *corev1.Node) bool {
	if simnode.HasFailed(node) || cluster.NodeReadiness(node) == corev1.ConditionFalse {
		return true
	}
	return cluster.NodeReadiness(node) == corev1.ConditionTrue && !slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
		return taint.Key == corev1.TaintNodeNotReady || taint.Key == corev1.TaintNodeUnreachable
	})
}
