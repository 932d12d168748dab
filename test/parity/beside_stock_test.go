package parity

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	stockscheduler "k8s.io/kubernetes/pkg/scheduler"

	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/controller/scheduling/config"
	"github.com/muster-k8s/muster/internal/driver/live"
	"github.com/muster-k8s/muster/scheduler"
	"github.com/muster-k8s/muster/test/harness"
)

// failOncePlugin is a PreBind plugin whose first call fails.
type failOncePlugin struct{ calls atomic.Int32 }

func (*failOncePlugin) Name() string { return "Shaky" }

func (p *failOncePlugin) PreBind(context.Context, scheduler.Placement) error {
	if p.calls.Add(1) == 1 {
		return errors.New("not yet")
	}
	return nil
}

func TestMusterRunsAsASecondSchedulerBesideStock(t *testing.T) {
	cluster := harness.Up(t, "--bare")
	cluster.Start("muster", "run", "--kubeconfig", cluster.Kubeconfig(), "--controllers", "nodelifecycle,simnodes")
	cluster.Muster("node", "add", "--kubeconfig", cluster.Kubeconfig(), "--count", "2")

	ctx, stop := context.WithCancel(klog.NewContext(t.Context(), klog.Logger{}))
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	informers := stockscheduler.NewInformerFactory(cluster.Client, 0, nil)
	theirs, err := stockscheduler.New(ctx, cluster.Client, informers, nil, discardEvents)
	if err != nil {
		t.Fatal(err)
	}
	informers.Start(ctx.Done())
	informers.WaitForCacheSync(ctx.Done())
	running.Go(func() { theirs.Run(ctx) })

	plugin := &failOncePlugin{}
	registration := scheduler.Registration{
		Name: plugin.Name(),
		New:  func([]byte) (scheduler.Plugin, error) { return plugin, nil },
	}
	ours := registry.Config{
		Controllers: []registry.Name{registry.Scheduler},
		Scheduler:   config.Config{SchedulerName: "muster", Plugins: []scheduler.Registration{registration}},
	}
	running.Go(func() {
		if err := live.Run(ctx, cluster.Config, live.Options{Build: ours.Build, Log: slog.New(slog.DiscardHandler)}); err != nil {
			t.Error(err)
		}
	})

	// Both pods need the same host port, so stock must take account of the pod that Muster has bound.
	for _, name := range []string{"muster", corev1.DefaultSchedulerName} {
		ports := []corev1.ContainerPort{{ContainerPort: 80, HostPort: 80}}
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PodSpec{
			SchedulerName: name,
			Containers:    []corev1.Container{{Name: "app", Image: "app", Ports: ports}},
		}}
		// The create is retried, because the default ServiceAccount may not exist yet.
		harness.Eventually(t, func() error {
			_, err := cluster.Client.CoreV1().Pods("default").Create(ctx, pod, metav1.CreateOptions{})
			return err
		})
		cluster.Kubectl("wait --for=condition=Ready --timeout=60s pod/" + name)
	}
	if nodes := cluster.Get("pods", "{.spec.nodeName}"); nodes[0] == nodes[1] {
		t.Errorf("both pods are on %s", nodes[0])
	}
	if calls := plugin.calls.Load(); calls != 2 {
		t.Errorf("PreBind was called %d times, want a failure and a success for Muster's one pod", calls)
	}
	harness.Eventually(t, func() error {
		const want = `running PreBind plugin "Shaky": not yet`
		if got := cluster.Kubectl("get events -o jsonpath={..message}"); !strings.Contains(got, want) {
			return fmt.Errorf("the events are %q, want %q", got, want)
		}
		return nil
	})
}
