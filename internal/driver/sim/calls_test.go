package sim_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/driver/sim"
)

// word serves as the request and as the reply of a call.
type word string

func (w word) String() string { return string(w) }

// caller makes one call for each node, with the node's name as the request, and logs the results.
type caller struct {
	view *cluster.View
	log  []string
}

func (*caller) Name() string            { return "caller" }
func (*caller) Watches() []cluster.Kind { return []cluster.Kind{cluster.KindNode} }

func (*caller) Observe(change cluster.Change, queue *effect.Queue) { queue.Add(change.Ref()) }

func (c *caller) Decide(key cluster.Ref, in controller.Input) (d effect.Decision) {
	for _, result := range in.CallResults {
		c.log = append(c.log, fmt.Sprint(in.Now.Sub(sim.Epoch), " ", result.Call.Request, " ", result.Reply, " ", result.Err))
	}
	if len(in.CallResults) == 0 {
		d.Then(effect.MakeCall(c.view.Get(key), effect.Call{Request: word(key.Name), Timeout: time.Minute}))
	}
	return d
}

func TestTheNextReconcileGetsTheScriptedResultOfACall(t *testing.T) {
	script := map[effect.CallRequest]sim.CallAnswer{
		word("silent"):  {},
		word("quick"):   {Reply: word("yes")},
		word("failing"): {Err: errors.New("no"), Duration: time.Second},
		word("slow"):    {Reply: word("yes"), Duration: 30 * time.Second},
		word("hanging"): {Reply: word("yes"), Duration: time.Hour},
	}
	c := &caller{}
	simulation := sim.New(sim.Options{
		Build: func(view *cluster.View) []controller.Controller {
			c.view = view
			return []controller.Controller{c}
		},
		AnswerCall: func(request effect.CallRequest) sim.CallAnswer { return script[request] },
	})
	for request := range script {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: request.String()}}
		if _, err := simulation.API.Do(new(effect.Create(node))); err != nil {
			t.Fatal(err)
		}
	}
	if settled, err := simulation.Settle(2 * time.Hour); !settled || err != nil {
		t.Fatalf("settled is %t, with the error %v", settled, err)
	}
	want := []string{"0s quick yes <nil>", "1s failing <nil> no", "30s slow yes <nil>", "1m0s hanging <nil> the call timed out"}
	if !slices.Equal(c.log, want) {
		t.Errorf("got the results %q, want %q", c.log, want)
	}
}
