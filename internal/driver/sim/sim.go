// Package sim drives the engine against an API server in memory, on a virtual clock. The same seed and the same
// calls give the same history. Transcripts, the soak and "muster plan" all run on it.
//
// Start with [Cluster.Run]. network.go delays watch events and requests, calls.go answers outside calls, and the
// package apiserver is the API server.
package sim

import (
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/core/text"
	"github.com/muster-k8s/muster/internal/driver/sim/apiserver"
	"github.com/muster-k8s/muster/internal/engine"
)

// One instant may take maxRounds rounds of requests, and one more for every podsPerExtraRound pods. Only controllers
// that undo each other's writes reach that.
const (
	maxRounds         = 20_000
	podsPerExtraRound = 4
)

// ErrNoTimePasses ends a run in which one instant has taken more rounds than it may.
var ErrNoTimePasses = errors.New("the controllers keep writing while no time passes")

// Epoch is when a simulation starts, unless Options.Start says otherwise.
var Epoch = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

// Options configure a simulation. All but Build are optional.
type Options struct {
	// Build makes the controllers, at the start and after each restart.
	Build engine.BuildFunc
	// Seed decides the order of requests, the delays, and the engine's own seed.
	Seed uint64
	// Objects are what the cluster starts with. They must meet the conditions of apiserver.Server.Load.
	Objects iter.Seq[cluster.APIObject]
	// Start is the virtual time at the start.
	Start time.Time

	// PodsShareMemory is that of cluster.Compactor. It suits pods that have been trimmed as a snapshot's are.
	PodsShareMemory bool

	// AnswerCall is the script for outside calls. Without it, each call succeeds at once.
	AnswerCall func(effect.CallRequest) CallAnswer

	// OnChange is called after every change to a stored object.
	OnChange func(apiserver.Event)
	// OnInstant is called when nothing more happens at the current time. If it writes to the API server, the
	// instant continues, and it is called again.
	OnInstant func()
	// NextWake returns a time at which OnInstant must be called even if nothing else happens then, or zero. The cluster
	// is not Idle while there is one.
	NextWake func() time.Time
	// OnEvent is called with each Kubernetes event that a controller records.
	OnEvent func(*effect.Event)
	// OnRound is called after every step of the engine. An error from it ends the run.
	OnRound func() error
}

// Cluster is a simulated cluster.
type Cluster struct {
	// API may be read and written between runs, and from the callbacks of Options.
	API *apiserver.Server
	// Network may be changed between runs.
	Network
	// Coalesce is engine.Options.Coalesce for the engine that the next restart makes. The live driver always sets it.
	Coalesce time.Duration

	options   Options
	now       time.Time
	rand      *rand.Rand
	engine    *engine.Engine
	compactor *cluster.Compactor
	watched   [cluster.MaxKinds]bool
	// watchEvents and inTransit are on their way between the API server and the engine.
	watchEvents []watchEvent
	inTransit   []transit
}

// New returns a cluster with its engine started. No time has passed, and nothing has been reconciled.
func New(options Options) *Cluster {
	c := &Cluster{options: options, now: Epoch, rand: newRand(options.Seed)}
	if !options.Start.IsZero() {
		c.now = options.Start
	}
	c.API = apiserver.New(c.Now, c.queueWatchEvent)
	if options.Objects != nil {
		c.API.Load(options.Objects)
	}
	c.Restart()
	return c
}

// Fork returns a cluster that goes on from where this one stands, as described at engine.Engine.Fork. Options.Objects and
// Options.Start are ignored, and the fork has the zero Network. It must be called between two instants, with nothing in
// transit.
func (c *Cluster) Fork(options Options) (*Cluster, error) {
	if len(c.watchEvents)+len(c.inTransit) > 0 {
		return nil, errors.New("the cluster cannot be forked while requests or watch events are in transit")
	}
	fork := &Cluster{options: options, now: c.now, rand: newRand(options.Seed), compactor: c.compactor.Fork(), watched: c.watched}
	fork.API = c.API.Fork(fork.Now, fork.queueWatchEvent)
	var err error
	fork.engine, err = c.engine.Fork(options.Build, engine.Options{Seed: fork.rand.Uint64()})
	return fork, err
}

func newRand(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 1)) }

// Reseed makes the order and the delays of later requests independent of how many there have been so far.
func (c *Cluster) Reseed() { c.rand = rand.New(rand.NewPCG(c.options.Seed, 2)) }

// Now is the virtual time.
func (c *Cluster) Now() time.Time { return c.now }

// View returns the engine's view. Unless a watch lags, it is up to date between instants.
func (c *Cluster) View() *cluster.View { return c.engine.View() }

// Engine returns the running engine, which a restart replaces.
func (c *Cluster) Engine() *engine.Engine { return c.engine }

// Idle reports whether only periodic work, such as heartbeats, is left.
func (c *Cluster) Idle() bool {
	return c.engine.Idle() && c.nextArrival().IsZero() && c.nextWake().IsZero()
}

func (c *Cluster) nextWake() time.Time {
	if c.options.NextWake == nil {
		return time.Time{}
	}
	return c.options.NextWake()
}

// HasRequestsInTransit reports whether a request or its response is being delayed.
func (c *Cluster) HasRequestsInTransit() bool { return len(c.inTransit) > 0 }

// OnlyRetrying reports whether only periodic work and the retries of failing writes are left.
func (c *Cluster) OnlyRetrying() bool { return c.engine.OnlyRetrying() && c.nextWake().IsZero() }

// Restart replaces the engine with one that knows only what the API server stores.
func (c *Cluster) Restart() { c.RestartAfter(0) }

// RestartAfter is Restart with a time in which no engine runs, as during a change of leader. Each request that
// was on its way reaches the API server or is lost, with equal chance.
func (c *Cluster) RestartAfter(gap time.Duration) {
	for _, t := range c.inTransit {
		if t.result == nil && c.rand.IntN(2) == 0 {
			c.send(t.request)
		}
	}
	c.inTransit = nil
	c.watchEvents = nil
	c.now = c.now.Add(gap)

	c.engine = engine.New(c.options.Build, engine.Options{Seed: c.rand.Uint64(), Coalesce: c.Coalesce})
	c.compactor = c.engine.NewCompactor()
	c.compactor.PodsShareMemory = c.options.PodsShareMemory
	clear(c.watched[:])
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

// Settle runs until the cluster is Idle, and reports whether that happened within the limit.
func (c *Cluster) Settle(limit time.Duration) (bool, error) {
	err := c.Run(c.now.Add(limit), c.Idle)
	return c.Idle(), err
}

// Run moves the clock from each instant at which something happens to the next. It returns when done reports true
// between two instants, when the next instant would be after the end, or when a controller panics.
func (c *Cluster) Run(end time.Time, done func() bool) error {
	for {
		if err := c.runInstant(); err != nil {
			return err
		}
		if c.callOnInstant() {
			continue
		}
		next := effect.Earliest(c.engine.NextTimer(), c.nextArrival())
		if wake := c.nextWake(); wake.After(c.now) {
			next = effect.Earliest(next, wake)
		}
		if done() || next.IsZero() || next.After(end) {
			return nil
		}
		c.now = next
	}
}

// callOnInstant calls Options.OnInstant, and reports whether it wrote to the API server.
func (c *Cluster) callOnInstant() (wrote bool) {
	if c.options.OnInstant == nil {
		return false
	}
	before := c.API.ResourceVersion()
	c.options.OnInstant()
	return c.API.ResourceVersion() != before
}

// runInstant repeats rounds of watch events, reconciles and requests until nothing more happens at the current time.
func (c *Cluster) runInstant() error {
	for round := 0; round < maxRounds+c.View().Pods.Len()/podsPerExtraRound; round++ {
		c.deliverWatchEvents()
		more := c.engine.Step(c.now)
		output := c.engine.TakeOutput()
		err := c.report(output)
		// The requests are sent even after a panic, so that a caller can run on and see the engine recover.
		moved := c.transport(output.Requests)
		if err != nil {
			return err
		}
		next := c.engine.NextTimer()
		timerIsDue := !next.IsZero() && !next.After(c.now)
		if !more && !moved && !timerIsDue {
			return nil
		}
	}
	return ErrNoTimePasses
}

// report passes events on, and returns the controllers' panics as an error.
func (c *Cluster) report(output engine.Output) error {
	if c.options.OnEvent != nil {
		for _, event := range output.Events {
			c.options.OnEvent(event)
		}
	}
	var panics []error
	for _, fault := range output.Faults {
		if fault.Kind != engine.WriteRefused {
			err := fmt.Errorf("%s, handling %s: %w", fault.Controller, fault.Key, fault.Err)
			panics = append(panics, text.AddLines(err, strings.Split(string(fault.Stack), "\n")...))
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
