// Package sim drives the engine against an API server in memory, on a virtual clock.
// The same seed and the same calls give the same history.
package sim

import (
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"time"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/driver/sim/apiserver"
	"github.com/muster-k8s/muster/internal/engine"
)

// maxRounds is how many rounds of requests one instant may take, and some more for its pods. Only controllers
// that undo each other's writes come near it.
const maxRounds = 20_000

// Epoch is when a simulation starts, unless it is told otherwise.
var Epoch = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

// Options configure a simulation. All but Build are optional.
type Options struct {
	// Build makes the controllers, at first and after each restart.
	Build func(*cluster.View) []controller.Controller
	Seed  uint64
	// Objects are what the cluster starts with, on the terms of apiserver.Server.Load, and Start is when.
	Objects iter.Seq[cluster.APIObject]
	Start   time.Time

	// AnswerCall is the script for outside calls. Without it, each call succeeds at once.
	AnswerCall func(effect.CallRequest) CallAnswer

	// OnChange is called after every change to a stored object.
	OnChange func(apiserver.Event)
	// OnInstant is called when nothing more happens at the current time, unless it writes to the API itself.
	OnInstant func()
	OnEvent   func(*effect.Event)
	// OnRound is called all the time, and ends the run if it fails.
	OnRound func() error
}

// Cluster is a simulated cluster.
type Cluster struct {
	API *apiserver.Server
	Network

	options     Options
	now         time.Time
	rand        *rand.Rand
	engine      *engine.Engine
	compactor   *cluster.Compactor
	watched     [cluster.MaxKinds]bool
	undelivered []news
	trips       []trip
}

// New returns an empty cluster.
func New(options Options) *Cluster {
	c := &Cluster{options: options, now: Epoch, rand: rand.New(rand.NewPCG(options.Seed, 1))}
	if !options.Start.IsZero() {
		c.now = options.Start
	}
	if c.API = apiserver.New(c.Now, c.changed); options.Objects != nil {
		c.API.Load(options.Objects)
	}
	c.Restart()
	return c
}

// Now is the virtual time.
func (c *Cluster) Now() time.Time { return c.now }

// View is the engine's. It is up to date between instants.
func (c *Cluster) View() *cluster.View { return c.engine.View() }

// Engine returns the running engine, which a restart replaces.
func (c *Cluster) Engine() *engine.Engine { return c.engine }

// Idle reports whether only routine work such as heartbeats is left.
func (c *Cluster) Idle() bool { return c.engine.Idle() && c.nextArrival().IsZero() }

// OnlyRetrying reports whether, besides that, only writes that keep failing are left.
func (c *Cluster) OnlyRetrying() bool { return c.engine.OnlyRetrying() }

// Restart replaces the engine with one that knows only what is stored.
func (c *Cluster) Restart() { c.RestartAfter(0) }

// RestartAfter is Restart with some time between the two. Each request that was on its way lands or not, by chance.
func (c *Cluster) RestartAfter(gap time.Duration) {
	for _, t := range c.trips {
		if t.result == nil && c.rand.IntN(2) == 0 {
			c.send(t.request)
		}
	}
	c.now, c.trips = c.now.Add(gap), nil
	c.engine = engine.New(c.options.Build, engine.Options{Seed: c.rand.Uint64()})
	c.compactor = c.engine.NewCompactor()
	c.undelivered, c.watched = nil, [cluster.MaxKinds]bool{}
	for _, kind := range c.engine.Kinds() {
		c.watched[kind] = true
		c.Relist(kind)
	}
}

// RunFor lets the given time pass.
func (c *Cluster) RunFor(duration time.Duration) error {
	end := c.now.Add(duration)
	if err := c.Run(end, func() bool { return false }); err != nil {
		return err
	}
	c.now = end
	return nil
}

// Settle runs until only routine work such as heartbeats is left, and reports whether
// that happened within the horizon.
func (c *Cluster) Settle(horizon time.Duration) (bool, error) {
	err := c.Run(c.now.Add(horizon), c.Idle)
	return c.Idle(), err
}

// Run goes from one instant to the next until done says so, or the next would be after the end.
func (c *Cluster) Run(end time.Time, done func() bool) error {
	for {
		if err := c.runInstant(); err != nil {
			return err
		}
		if before := c.API.ResourceVersion(); c.options.OnInstant != nil {
			if c.options.OnInstant(); c.API.ResourceVersion() != before {
				continue
			}
		}
		next := effect.Earliest(c.engine.NextTimer(), c.nextArrival())
		if done() || next.IsZero() || next.After(end) {
			return nil
		}
		c.now = next
	}
}

// runInstant goes round until the engine has nothing more to do at this time.
func (c *Cluster) runInstant() error {
	for round := 0; round < maxRounds+c.engine.View().Pods.Len()/4; round++ {
		c.deliver()
		more := c.engine.Step(c.now)
		output := c.engine.TakeOutput()
		err := c.report(output)
		// The requests are sent even after a panic, so that a caller can run on and see the engine recover.
		moved := c.travel(output.Requests)
		if err != nil {
			return err
		}
		if next := c.engine.NextTimer(); !more && !moved && (next.IsZero() || next.After(c.now)) {
			return nil
		}
	}
	return errors.New("the controllers keep writing while no time passes")
}

// report passes events on, and turns a decider's panic into an error.
func (c *Cluster) report(output engine.Output) error {
	for _, event := range output.Events {
		if c.options.OnEvent != nil {
			c.options.OnEvent(event)
		}
	}
	var panics []error
	for _, fault := range output.Faults {
		if fault.Kind != engine.WriteRefused {
			panics = append(panics, fmt.Errorf("%s, handling %s: %w\n%s", fault.Controller, fault.Key, fault.Err, fault.Stack))
		}
	}
	if len(panics) > 0 {
		return errors.Join(panics...)
	}
	if c.options.OnRound != nil {
		return c.options.OnRound()
	}
	return nil
}
