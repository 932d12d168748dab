package plan

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/analysis/status"
	"github.com/muster-k8s/muster/internal/analysis/why"
	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/controller/nodelifecycle"
	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/controller/rollout"
	"github.com/muster-k8s/muster/internal/controller/scheduling"
	"github.com/muster-k8s/muster/internal/controller/simnode"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/core/text"
	"github.com/muster-k8s/muster/internal/driver/sim"
	"github.com/muster-k8s/muster/internal/driver/sim/apiserver"
)

const (
	// quietPeriod is longer than a refused write ever waits to be tried again.
	quietPeriod = 2 * time.Minute
	// maxFailedPods is after how many a loop of failing pods is taken never to end.
	maxFailedPods = 1000
)

// simulation is one run of the simulation.
type simulation struct {
	*Request
	*change
	sim      *sim.Cluster
	journal  *why.Journal
	tracker  *podTracker
	kubelets *kubelets
	drainer  drainer
	// origin is when the change is made. Nothing is recorded before that.
	origin   time.Time
	begun    bool
	timeline []Moment
	// paused are the revisions that may have reached a manual pause.
	paused []cluster.Ref
	// lossNoticed is set once the control plane knows of a lost node, and added counts the new ones.
	lossNoticed bool
	addedNodes  int
}

func newTrial(ctx context.Context, r *Request, c *change, try int) *simulation {
	t := &simulation{Request: r, change: c, origin: r.Start.Taken}
	t.tracker = newPodTracker(r.Start.Get)
	t.kubelets = newKubelets(r, t.tracker)
	config := r.Config
	config.Seed = r.Seed + uint64(try)
	t.sim = sim.New(sim.Options{
		Build: func(view *cluster.View) []controller.Controller { return t.controllers(view, config) },
		Seed:  config.Seed, Start: r.Start.Taken, Objects: t.objects(),
		OnChange: t.observe, OnInstant: t.act, OnEvent: t.observeEvent,
		OnRound: func() error {
			r.Progress(try+1, t.elapsed())
			return ctx.Err()
		},
	})
	t.sim.API.MutatePod, t.journal, t.tracker.get = t.kubelets.alter, why.NewJournal(t.sim.API.Get), t.sim.API.Get
	return t
}

func (t *simulation) elapsed() time.Duration { return t.sim.Now().Sub(t.origin) }

// objects are the snapshot's, with the pods that are still starting made ready for the stand-in kubelet.
func (t *simulation) objects() iter.Seq[cluster.APIObject] {
	return func(yield func(cluster.APIObject) bool) {
		for _, kind := range cluster.AllKinds() {
			for _, object := range t.Start.Of(kind) {
				if starting := t.kubelets.starting[object.GetUID()]; starting != nil {
					object = starting
				}
				if kind != cluster.KindLease && !yield(object) {
					return
				}
			}
		}
	}
}

func (t *simulation) controllers(view *cluster.View, config registry.Config) (built []controller.Controller) {
	for _, name := range registry.All() {
		if name == registry.SimNodes {
			continue
		}
		c := t.Service.Build(name, view, config)
		switch c := c.(type) {
		case *nodelifecycle.Controller:
			c.WithoutHeartbeats(t.lastHeard)
		case *scheduling.Scheduler:
			t.kubelets.scheduler = c
		}
		built = append(built, c)
	}
	return append(built, simnode.NewStandIn(view, t.kubelets.inherited), simnode.NewStandInProvisioner(view))
}

func (t *simulation) lastHeard(node *corev1.Node) time.Time {
	if simnode.HasFailed(node) {
		return t.origin
	}
	return time.Time{}
}

func (t *simulation) run() (*Report, error) {
	// The controllers first catch up with the snapshot or, if that lacks their pods, make them.
	err := t.sim.RunFor(0)
	if err == nil && (!t.Start.Has[cluster.KindPod] || !t.Start.Has[cluster.KindReplicaSet] && len(t.Start.Of(cluster.KindDeployment)) > 0) {
		_, err = t.sim.Settle(time.Hour)
	}
	if err != nil {
		return nil, err
	}
	t.origin, t.begun = t.sim.Now(), true
	e := t.explainer(false)
	t.tracker.start(t.sim.API, t.origin, func(ref cluster.Ref) health {
		h := healthOf(e.View, t.sim.API.Get(ref), t.origin)
		h.broken = h.outcome != status.Complete && e.Explain(e.View.Get(ref)).State >= why.Waiting
		return h
	})
	before := t.zones()
	if err := t.makeChange(); err != nil {
		return nil, err
	}
	settled, err := t.settle()
	if err != nil {
		return nil, err
	}
	return t.report(before, settled), nil
}

func (t *simulation) makeChange() error {
	if t.AddNodes > 0 {
		if _, err := t.addNodes(t.like, t.AddNodes); err != nil {
			return err
		}
	}
	for _, e := range t.edits {
		if w := t.tracker.named(cluster.RefOf(e.APIObject)); w != nil {
			w.inManifests, w.edited, w.dryRunPassed = true, e.changesBehavior(), e.dryRunPassed
		}
		if err := t.sim.API.Put(e.APIObject); err != nil {
			return e.source.FieldError("", err)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(t.lost)) {
		t.tracker.markLost(t.sim.View().PodsOn(name), t.origin)
		if err := t.patchNode(name, effect.Changes{Annotations: effect.MapChanges{simnode.FailedAnnotation: new("true")}}); err != nil {
			return err
		}
	}
	// Like "kubectl drain", it cordons them all first, so that no pod moves twice.
	for _, name := range t.drained {
		t.drainer.waiting = append(t.drainer.waiting, &Drain{Node: name})
		if err := t.patchNode(name, effect.Changes{Fields: []effect.Assignment{effect.NodeUnschedulable.To(true)}}); err != nil {
			return err
		}
	}
	t.drainer.all = slices.Clone(t.drainer.waiting)
	return nil
}

func (t *simulation) patchNode(name string, changes effect.Changes) error {
	_, err := t.sim.API.Do(new(effect.Patch(t.sim.API.Get(cluster.NodeRef(name)), changes)))
	return err
}

// settle runs until nothing more will happen, and reports whether that came about.
func (t *simulation) settle() (settled bool, err error) {
	err = t.sim.Run(t.origin.Add(t.Horizon), func() bool {
		settled = t.sim.Idle() || t.sim.Now().Sub(t.tracker.lastChange) > quietPeriod && t.sim.OnlyRetrying()
		return settled || t.tracker.failedPods > maxFailedPods
	})
	return settled, cmp.Or(err, t.kubelets.err)
}

func (t *simulation) addToTimeline(format string, args ...any) {
	t.timeline = append(t.timeline, Moment{seconds(t.elapsed()), fmt.Sprintf(format, args...)})
}

func (t *simulation) observe(event apiserver.Event) {
	if !t.begun {
		return
	}
	switch object := event.Object.(type) {
	case *corev1.Pod:
		t.tracker.observe(object, event.Deleted, t.sim.Now())
	case *corev1.Node:
		if t.lost[object.Name] && !t.lossNoticed && cluster.NodeReadiness(object) == corev1.ConditionUnknown {
			t.lossNoticed = true
			t.addToTimeline("the loss of %s is noticed", text.Count(len(t.lost), "node"))
		}
	default:
		if object.GetAnnotations()[rollout.PauseAnnotation] != "" && !workload.HasRollouts(event.Kind) && !event.Deleted {
			t.paused = append(t.paused, cluster.RefOf(object))
		}
	}
}

func (t *simulation) observeEvent(event *effect.Event) {
	if t.journal.Note(event, t.sim.Now()); !t.begun || !event.Milestone {
		return
	}
	t.tracker.named(event.InvolvedObject).lastChange = t.sim.Now()
	if event.Reason == "RolloutPaused" || event.Type == corev1.EventTypeWarning {
		t.addToTimeline("%s: %s", event.InvolvedObject, event.Message)
	}
}

func (t *simulation) explainer(final bool) *why.Explainer {
	return &why.Explainer{View: t.sim.View(), Details: t.journal, Now: t.sim.Now(), ManagedBy: t.Service, Config: t.Config, Flags: t.Flags, Final: final}
}
