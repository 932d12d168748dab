package sim_test

import (
	"testing"
	"time"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/driver/sim"
	"github.com/muster-k8s/muster/internal/testing/widgets"
)

func TestAControllerCanWatchAndWriteACustomResource(t *testing.T) {
	c := sim.New(sim.Options{Build: widgets.Build})
	widget := widgets.New("a")
	if _, err := c.API.Do(new(effect.Create(widget))); err != nil {
		t.Fatal(err)
	}
	if settled, err := c.Settle(time.Minute); !settled || err != nil {
		t.Fatalf("settled is %t, with the error %v", settled, err)
	}
	if stored := c.API.Get(cluster.RefOf(widget)); !widgets.IsReconciled(stored) {
		t.Errorf("the widget is %v", stored)
	}
}
