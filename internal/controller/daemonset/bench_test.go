package daemonset

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// bench holds a controller and a DaemonSet that has a ready pod on every node.
type bench struct {
	*Controller
	set       *appsv1.DaemonSet
	compactor cluster.Compactor
	input     controller.Input
	pods      []*cluster.Pod
}

// change delivers one watch event. old is nil for a creation, and current is nil for a deletion.
func (b *bench) change(old, current cluster.Object) {
	change := cluster.Change{Old: old, New: current}
	change.Kind = cluster.KindOf(change.Latest())
	b.view.Apply(change)
	b.Observe(change, new(effect.Queue))
}

func (b *bench) decide() effect.Decision { return b.Decide(cluster.RefOf(b.set), b.input) }

func newBench(nodes int) *bench {
	labels := map[string]string{"app": "agent"}
	b := &bench{
		Controller: New(cluster.NewView(), controller.Gates{Rollouts: true}),
		input:      controller.Input{Now: time.Unix(1e9, 0), Rand: rand.New(rand.NewPCG(1, 1))},
	}
	b.set = &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "agent", UID: "agent"},
		Spec: appsv1.DaemonSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels},
				Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "agent", Image: "v1"}}},
			},
		},
	}
	b.change(nil, b.set)
	for i := range nodes {
		b.change(nil, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("node-", i)}})
	}
	for d := b.decide(); len(d.Stages) > 0; d = b.decide() {
		for _, stage := range d.Stages {
			for _, write := range stage {
				b.applyCreate(write)
			}
		}
	}
	return b
}

// applyCreate adds the created object to the view. A pod is bound and ready from the start.
func (b *bench) applyCreate(write effect.Write) {
	write.Object.SetUID(types.UID(write.Ref.Name))
	object := b.compactor.Compact(write.Object)
	if pod, ok := object.(*cluster.Pod); ok {
		pod.NodeName = pod.PinnedTo
		pod.Phase = corev1.PodRunning
		pod.Ready = true
		b.pods = append(b.pods, pod)
	}
	b.change(nil, object)
}

// BenchmarkDaemonSetEvent times one watch event and the reconcile that follows it. The time should not depend on
// the number of nodes.
func BenchmarkDaemonSetEvent(b *testing.B) {
	for _, nodes := range []int{500, 5000} {
		b.Run(fmt.Sprint("pod-changes/nodes=", nodes), func(b *testing.B) {
			rig := newBench(nodes)
			for i := 0; b.Loop(); i = (i + 1) % nodes {
				changed := *rig.pods[i]
				changed.Ready = !changed.Ready
				rig.change(rig.pods[i], &changed)
				rig.pods[i] = &changed
				if rig.decide().Status == nil {
					b.Fatal("no status was written")
				}
			}
		})
		b.Run(fmt.Sprint("node-joins/nodes=", nodes), func(b *testing.B) {
			rig := newBench(nodes)
			node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "new"}}
			for b.Loop() {
				rig.change(nil, node)
				if len(rig.decide().Stages) != 1 {
					b.Fatal("no pod was created")
				}
				rig.change(node, nil)
			}
		})
	}
}
