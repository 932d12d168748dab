package transcript

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"
	"unicode"

	configv1 "k8s.io/kube-scheduler/config/v1"
	"sigs.k8s.io/yaml"

	"github.com/muster-k8s/muster/internal/analysis/why"
	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/controller/rollout"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/driver/sim"
	"github.com/muster-k8s/muster/internal/driver/sim/apiserver"
	"github.com/muster-k8s/muster/scheduler"
)

// settleLimit is how long "settle" waits for a cluster to come to rest.
const settleLimit = 30 * time.Minute

// Store is an API server, simulated or real.
type Store interface {
	Do(*effect.Write) (cluster.APIObject, error)
	List(cluster.Kind) []cluster.APIObject
}

// LiveCluster is a real cluster that is held to the same results as the simulation.
type LiveCluster interface {
	Store
	// Await returns once the cluster has the given Digest, and has recorded events
	// with these reasons.
	Await(digest string, eventReasons []string) error
}

// Session is a simulated cluster that takes commands.
type Session struct {
	Sim *sim.Cluster
	// OnChange, if set, is called after every change to a stored object.
	OnChange func(apiserver.Event)
	// OnEvent, if set, is called with each Kubernetes event that a controller records.
	OnEvent func(*effect.Event)
	// CurrentWrite is the write that the API server is carrying out, if it is the engine's.
	CurrentWrite *EngineWrite
	// NoTimeline saves the time that one takes.
	NoTimeline bool

	config      registry.Config
	controllers []controller.Controller
	live        LiveCluster
	journal     *why.Journal
	output      strings.Builder
	timeline    timeline
	// proposed are the manifests for the next plan.
	proposed    bytes.Buffer
	aliases     aliases
	faults      []*fault
	rand        *rand.Rand
	unreachable bool
	// events and writes have gathered since a command last showed them.
	events       []*effect.Event
	writes       []string
	eventReasons []string
	nodeCount    int
}

// NewSession returns an empty cluster that runs every controller, with the default gates.
func NewSession(seed uint64) *Session {
	gates, _ := registry.ParseGates("")
	s := &Session{config: registry.Config{Controllers: registry.All(), Gates: gates, Seed: seed}, aliases: aliases{}, rand: rand.New(rand.NewPCG(seed, 2))}
	s.Sim = sim.New(sim.Options{
		Build: func(view *cluster.View) []controller.Controller {
			s.controllers = s.config.Build(view)
			return s.controllers
		},
		Seed: seed,
		OnChange: func(event apiserver.Event) {
			s.aliases.add(event.Object)
			s.timeline.dirty = s.timeline.dirty || event.Kind != cluster.KindLease && !s.NoTimeline
			if s.OnChange != nil {
				s.OnChange(event)
			}
		},
		OnInstant: func() { s.timeline.record(s.Sim.API, s.Sim.Now()) },
		OnEvent:   s.recordEvent,
	})
	s.Sim.Intercept, s.journal = s.intercept, why.NewJournal(s.Sim.API.Get)
	return s
}

// DropHistory drops what the session itself remembers of objects, so that the engine's memory can be measured.
func (s *Session) DropHistory() {
	s.aliases, s.eventReasons, s.journal = aliases{}, nil, why.NewJournal(s.Sim.API.Get)
}

// Run carries out commands, one to a line, and returns their output.
func (s *Session) Run(commands string) (string, error) {
	s.output.Reset()
	s.timeline.origin = s.Sim.Now()
	for line := range strings.Lines(commands) {
		words := Split(line)
		if len(words) == 0 || strings.HasPrefix(words[0], "#") {
			continue
		}
		if err := s.run(words[0], words[1:]); err != nil {
			return s.output.String(), fmt.Errorf("%s: %w", strings.TrimSpace(line), err)
		}
	}
	return s.output.String(), nil
}

func (s *Session) run(command string, args []string) error {
	commands := map[string]struct {
		minArgs int
		run     func([]string) error
	}{
		"gates": {1, s.setGates}, "config": {1, s.setSchedulerConfig}, "controllers": {1, s.setControllers}, "restart": {0, s.restart},
		"coalesce": {1, s.setCoalesce},
		"nodes":    {1, s.addNodes}, "apply": {1, s.apply}, "status": {2, s.setStatus}, "delete": {1, s.delete},
		"settle": {0, s.settle}, "wait": {1, s.wait},
		"stall": {1, s.stall(true)}, "unstall": {1, s.stall(false)}, "fail": {3, s.addFault}, "heal": {0, s.heal}, "outage": {1, s.outage},
		"flaky": {2, s.addFlakiness}, "lag": {2, s.lag}, "latency": {1, s.setLatency}, "relist": {1, s.relist}, "crash": {1, s.crash}, "handover": {1, s.handOver},
		"promote": {1, s.requestRollout(rollout.Promote)}, "promote-full": {1, s.requestRollout(rollout.PromoteFull)},
		"abort": {1, s.requestRollout(rollout.Abort)}, "retry": {1, s.requestRollout(rollout.Retry)}, "undo": {2, s.undo}, "rollout": {1, s.showRollout}, "why": {0, s.showWhy},
		"propose": {1, s.propose}, "plan": {0, s.showPlan},
		"get": {1, s.get}, "pods": {0, s.showPods}, "events": {0, s.showEvents}, "writes": {0, s.showWrites},
	}
	found, known := commands[command]
	if !known {
		return errors.New("no such command")
	}
	if len(args) < found.minArgs {
		return fmt.Errorf("needs %d arguments", found.minArgs)
	}
	return found.run(args)
}

// Split cuts a line at the spaces that are outside brackets and quotes.
func Split(line string) []string {
	depth, quoted := 0, false
	return strings.FieldsFunc(line, func(r rune) bool {
		switch r {
		case '"':
			quoted = !quoted
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		}
		return unicode.IsSpace(r) && depth == 0 && !quoted
	})
}

func (s *Session) setGates(args []string) (err error) {
	if args[0] == "stock" {
		s.config.Gates = controller.Gates{}
	} else {
		s.config.Gates, err = registry.ParseGates(args[0])
	}
	s.Sim.Restart()
	return err
}

func (s *Session) setControllers(args []string) (err error) {
	s.config.Controllers, err = registry.Parse(strings.Split(args[0], ","))
	s.Sim.Restart()
	return err
}

// setSchedulerConfig takes the fields of a KubeSchedulerConfiguration, in YAML's flow style.
func (s *Session) setSchedulerConfig(args []string) error {
	s.config.Scheduler.File = configv1.KubeSchedulerConfiguration{}
	if err := yaml.UnmarshalStrict([]byte(args[0]), &s.config.Scheduler.File); err != nil {
		return err
	}
	if _, err := s.config.Scheduler.Options(cluster.NewView()); err != nil {
		return err
	}
	s.Sim.Restart()
	return nil
}

// setCoalesce restarts the engine with the given engine.Options.Coalesce. A session starts with none.
func (s *Session) setCoalesce(args []string) error {
	interval, err := time.ParseDuration(args[0])
	if err != nil {
		return err
	}
	s.Sim.Coalesce = interval
	s.Sim.Restart()
	return nil
}

// Register gives the scheduler plugins from outside.
func (s *Session) Register(plugins ...scheduler.Registration) {
	s.config.Scheduler.Plugins = plugins
	s.Sim.Restart()
}

func (s *Session) restart([]string) error {
	s.Sim.Restart()
	return nil
}

func (s *Session) settle(args []string) error {
	settled, err := s.Sim.Settle(settleLimit)
	s.printTimeline(args)
	if !settled {
		s.printf("still busy after %s", settleLimit)
	}
	if err == nil && s.live != nil {
		err = s.live.Await(Digest(s.Sim.API), s.eventReasons)
	}
	return err
}

func (s *Session) wait(args []string) error {
	duration, err := time.ParseDuration(args[0])
	if err != nil {
		return err
	}
	err = s.Sim.RunFor(duration)
	s.printTimeline(args[1:])
	return err
}

// printTimeline prints the timeline or, when told to be quiet, starts everything that is
// shown afresh from here.
func (s *Session) printTimeline(args []string) {
	lines := s.timeline.take()
	if len(args) > 0 && args[0] == "quiet" {
		s.timeline.origin, s.events, s.writes = s.Sim.Now(), nil, nil
		return
	}
	for _, line := range lines {
		s.printf("%s", line)
	}
}

func (s *Session) printf(format string, args ...any) {
	s.output.WriteString(strings.TrimRight(s.aliases.replace(fmt.Sprintf(format, args...)), " ") + "\n")
}
