package live

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/record"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

func TestEventsAreCorrelatedAsByClientGo(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	clock := clocktesting.NewFakeClock(time.Unix(1<<30, 0))
	ours := newCorrelator(clock)
	theirs := record.NewEventCorrelatorWithOptions(record.CorrelatorOptions{Clock: clock})
	var dropped, repeated int
	for range 3000 {
		clock.Step(time.Duration(random.IntN(40)) * time.Second)
		event := apiEvent(&effect.Event{
			InvolvedObject: cluster.Ref{Kind: cluster.KindPod, Name: fmt.Sprint("pod-", random.IntN(3))},
			Type:           []string{corev1.EventTypeNormal, corev1.EventTypeWarning}[random.IntN(2)],
			Reason:         "Reason",
			// With nine messages none are combined. With more, client-go's aggregator forgets one at random.
			Message: fmt.Sprint(random.IntN(9)),
		}, clock.Now())
		if event.InvolvedObject.Name == "pod-0" {
			event.Message = clock.Now().String() + fmt.Sprint(random.Uint64())
		}
		want, err := theirs.EventCorrelate(event.DeepCopy())
		if err != nil {
			t.Fatal(err)
		}
		got := ours.correlate(event)
		if diff := cmp.Diff(want.Event, got); diff != "" {
			t.Fatal(diff)
		}
		switch {
		case got == nil:
			dropped++
		case got.Count > 1:
			repeated++
			if !cmp.Equal(json.RawMessage(want.Patch), json.RawMessage(repeatPatch(got))) {
				t.Fatalf("got the patch %s, want %s", repeatPatch(got), want.Patch)
			}
		}
	}
	if min(dropped, repeated) < 100 {
		t.Errorf("only %d events were dropped, and %d repeated", dropped, repeated)
	}
}
