package engine_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/engine"
)

var start = time.Unix(1000, 0)

// scripted is a controller of the nodes whose names start with a prefix.
type scripted struct {
	prefix  string
	decide  func(key cluster.Ref) effect.Decision
	decided *[]string
}

func (scripted) Name() string            { return "scripted" }
func (scripted) Watches() []cluster.Kind { return []cluster.Kind{cluster.KindNode} }

func (s scripted) Observe(change cluster.Change, queue *effect.Queue) {
	if strings.HasPrefix(change.Ref().Name, s.prefix) {
		queue.Add(change.Ref())
	}
}

func (s scripted) Decide(key cluster.Ref, _ controller.Input) effect.Decision {
	*s.decided = append(*s.decided, key.Name)
	if s.decide == nil {
		return effect.Decision{}
	}
	return s.decide(key)
}

func node(name string, version int) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, ResourceVersion: fmt.Sprint(version)}}
}

func newEngine(options engine.Options, names []string, controllers ...controller.Controller) *engine.Engine {
	e := engine.New(func(*cluster.View) []controller.Controller { return controllers }, options)
	var nodes []cluster.Object
	for _, name := range names {
		nodes = append(nodes, node(name, 1))
	}
	e.ObserveList(cluster.KindNode, nodes, "1", start)
	return e
}

func TestAPanicFailsOneKeyWhichIsRetriedWithBackoff(t *testing.T) {
	var decided []string
	decide := func(key cluster.Ref) effect.Decision {
		if key.Name == "bad" {
			panic("oops")
		}
		return effect.Decision{}
	}
	e := newEngine(engine.Options{}, []string{"bad", "good"}, scripted{decided: &decided, decide: decide})
	var delays []time.Duration
	for now := start; len(delays) < 3; now = e.NextTimer() {
		e.Step(now)
		delays = append(delays, e.NextTimer().Sub(now))
	}
	if want := []string{"bad", "good", "bad", "bad"}; !slices.Equal(decided, want) {
		t.Errorf("decided %v, want %v", decided, want)
	}
	if want := []time.Duration{100 * time.Millisecond, 200 * time.Millisecond, 400 * time.Millisecond}; !slices.Equal(delays, want) {
		t.Errorf("waited %v, want %v", delays, want)
	}
	if faults := e.TakeOutput().Faults; len(faults) != 3 || faults[0].Err.Error() != "panic: oops" || faults[0].Stack == nil {
		t.Errorf("got faults %v", faults)
	}
}

func TestABurstDelaysNoOtherController(t *testing.T) {
	names := []string{"small"}
	for i := range 10_000 {
		names = append(names, fmt.Sprint("burst-", i))
	}
	var decided []string
	burst := scripted{prefix: "burst", decided: &decided}
	small := scripted{prefix: "small", decided: &decided}
	e := newEngine(engine.Options{}, names, burst, small)
	more := e.Step(start)
	if !more || len(decided) > 200 || slices.Index(decided, "small") != 1 {
		t.Errorf("one step decided %d keys, with the small one at %d", len(decided), slices.Index(decided, "small"))
	}
}

func TestAKeyWaitsUntilTheWatchHasReachedItsWrite(t *testing.T) {
	for name, catchUp := range map[string]func(*engine.Engine){
		"event":    func(e *engine.Engine) { e.Observe(cluster.KindNode, node("other", 7), start) },
		"bookmark": func(e *engine.Engine) { e.ObserveBookmark(cluster.KindNode, "8", start) },
		"kind removed": func(e *engine.Engine) {
			e.ObserveList(cluster.KindNode, nil, "", start)
		},
		"list": func(e *engine.Engine) { e.ObserveList(cluster.KindNode, []cluster.Object{node("a", 7)}, "9", start) },
	} {
		t.Run(name, func(t *testing.T) {
			var decided []string
			decide := func(cluster.Ref) effect.Decision {
				return effect.Decision{Status: new(effect.Patch(node("a", 1), effect.Changes{}))}
			}
			e := newEngine(engine.Options{}, []string{"a"}, scripted{prefix: "a", decided: &decided, decide: decide})
			e.Step(start)
			e.Complete(e.TakeOutput().Requests[0], engine.Result{Object: node("a", 7)}, start)
			e.Observe(cluster.KindNode, node("a", 6), start)
			e.Step(start.Add(time.Hour))
			if len(decided) != 1 {
				t.Fatal("the key was decided on a view from before its write")
			}
			catchUp(e)
			e.Step(start.Add(time.Hour))
			if len(decided) != 2 {
				t.Fatal("the key was not decided once the view had caught up")
			}
		})
	}
}

func TestACoalescingKeyIsReconciledOncePerInterval(t *testing.T) {
	var decided []string
	e := newEngine(engine.Options{Coalesce: time.Second}, []string{"a"},
		scripted{decided: &decided, decide: func(cluster.Ref) effect.Decision { return effect.Decision{Coalesce: true} }})
	for i := range 11 {
		now := start.Add(time.Duration(i) * 100 * time.Millisecond)
		e.Observe(cluster.KindNode, node("a", i+2), now)
		e.Step(now)
	}
	if len(decided) != 2 {
		t.Errorf("eleven changes in a second made %d decisions, want 2", len(decided))
	}
}

func TestAKeyCoalescesLongerWhenTheServerIsSlow(t *testing.T) {
	const ms = time.Millisecond
	for latency, want := range map[time.Duration]time.Duration{ms: 100 * ms, 40 * ms: 400 * ms, 500 * ms: time.Second} {
		decide := func(cluster.Ref) effect.Decision {
			return effect.Decision{Status: new(effect.PatchStatus(node("a", 1), effect.Changes{})), Coalesce: true}
		}
		e := newEngine(engine.Options{Coalesce: 100 * ms}, []string{"a"}, scripted{decided: new([]string), decide: decide})
		e.Step(start)
		e.Observe(cluster.KindNode, node("a", 2), start)
		e.Complete(e.TakeOutput().Requests[0], engine.Result{Object: node("a", 2)}, start.Add(latency))
		if got := e.NextTimer().Sub(start); got != want {
			t.Errorf("a write that takes %s is followed by the next decision at %s, want %s", latency, got, want)
		}
	}
}

func TestAListRemovesTheObjectsThatItLacks(t *testing.T) {
	var decided []string
	e := newEngine(engine.Options{}, []string{"gone", "same"}, scripted{decided: &decided})
	e.Step(start)
	decided = nil
	e.ObserveList(cluster.KindNode, []cluster.Object{node("same", 1), node("new", 2)}, "2", start)
	e.Step(start)
	if want := []string{"gone", "new"}; !slices.Equal(decided, want) {
		t.Errorf("decided %v, want %v", decided, want)
	}
}

func TestAQueuedKeyTakesTheHighestPriorityThatItIsEnqueuedWith(t *testing.T) {
	var decided []string
	key := func(name string) cluster.Ref { return cluster.Ref{Kind: cluster.KindNode, Name: name} }
	decide := func(current cluster.Ref) (d effect.Decision) {
		if current.Name == "first" {
			d.Enqueue = effect.Queue{
				{Key: key("raised"), Priority: -9},
				{Key: key("plain")},
				{Key: key("raised"), Priority: 5},
				{Key: key("raised"), Priority: -9},
			}
		}
		return d
	}
	e := newEngine(engine.Options{}, []string{"first"}, scripted{decide: decide, decided: &decided})
	e.Step(start)
	if !slices.Equal(decided, []string{"first", "raised", "plain"}) {
		t.Errorf("decided %v", decided)
	}
}
