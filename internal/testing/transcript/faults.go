package transcript

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/driver/sim"
	"github.com/muster-k8s/muster/internal/engine"
)

// fault spoils requests of one verb and kind, or a share of all.
type fault struct {
	verb    string
	kind    cluster.Kind
	percent int
	mode    faultMode
	// remaining is how many more it spoils; negative for all.
	remaining int
}

type faultMode string

const (
	refused    faultMode = "refused" // the server says no
	conflicted faultMode = "conflicted"
	throttled  faultMode = "throttled"
	dropped    faultMode = "dropped" // it times out and does not land
	unheard    faultMode = "unheard" // it lands, but the answer is lost
)

var errTimeout = errors.New("the request timed out")

func parseMode(text string) (faultMode, error) {
	if mode := faultMode(text); slices.Contains([]faultMode{refused, conflicted, throttled, dropped, unheard}, mode) {
		return mode, nil
	}
	return "", fmt.Errorf("no such mode: %s", text)
}

func (m faultMode) inject(ref cluster.Ref, send func() engine.Result) error {
	switch m {
	case refused:
		return apierrors.NewForbidden(ref.Kind.GroupResource(), ref.Name, errors.New("denied by the test"))
	case conflicted:
		return apierrors.NewConflict(ref.Kind.GroupResource(), ref.Name, errors.New("says the test"))
	case throttled:
		return apierrors.NewTooManyRequests("says the test", 1)
	case unheard:
		send()
	case dropped:
	}
	return errTimeout
}

func parseKind(text string) (cluster.Kind, error) {
	kind, known := cluster.ParseKind(text)
	if !known {
		return 0, fmt.Errorf("no such kind: %s", text)
	}
	return kind, nil
}

// verbName is one word for each verb, which is "status" for a status patch.
func verbName(verb effect.Verb) string {
	if verb == effect.VerbPatchStatus {
		return "status"
	}
	return verb.String()
}

// addFault takes VERB KIND MODE, and optionally how many times.
func (s *Session) addFault(args []string) (err error) {
	kind, kindErr := parseKind(args[1])
	mode, modeErr := parseMode(args[2])
	f := &fault{verb: args[0], kind: kind, mode: mode, remaining: -1}
	if len(args) > 3 {
		f.remaining, err = strconv.Atoi(args[3])
	}
	s.faults = append(s.faults, f)
	return errors.Join(kindErr, modeErr, err)
}

// addFlakiness takes MODE and a share of all requests, such as 20%.
func (s *Session) addFlakiness(args []string) error {
	mode, modeErr := parseMode(args[0])
	percent, err := strconv.Atoi(strings.TrimSuffix(args[1], "%"))
	s.faults = append(s.faults, &fault{percent: percent, mode: mode, remaining: -1})
	return errors.Join(modeErr, err)
}

// heal ends every fault but a stall.
func (s *Session) heal([]string) error {
	s.faults, s.Sim.Network = nil, sim.Network{Intercept: s.intercept, Stalled: s.Sim.Stalled}
	return nil
}

// outage is "wait" with the API server out of reach.
func (s *Session) outage(args []string) error {
	s.unreachable = true
	defer func() { s.unreachable = false }()
	return s.wait(args)
}

func (s *Session) stall(stalled bool) func([]string) error {
	return func(args []string) error {
		kind, err := parseKind(args[0])
		s.Sim.Stalled[kind] = stalled
		return err
	}
}

func (s *Session) lag(args []string) error {
	kind, err := parseKind(args[0])
	if err == nil {
		s.Sim.Lag[kind], err = time.ParseDuration(args[1])
	}
	return err
}

func (s *Session) setLatency(args []string) (err error) {
	s.Sim.Latency, err = time.ParseDuration(args[0])
	return err
}

func (s *Session) relist(args []string) error {
	kind, err := parseKind(args[0])
	s.Sim.Relist(kind)
	return err
}

func (s *Session) crash(args []string) (err error) {
	s.Sim.CrashIn, err = strconv.Atoi(args[0])
	return err
}

func (s *Session) handOver(args []string) error {
	gap, err := time.ParseDuration(args[0])
	s.Sim.RestartAfter(gap)
	return err
}

func (s *Session) intercept(request *engine.Request, deliver func() engine.Result) engine.Result {
	sender := s.senderOf(request)
	if s.unreachable {
		return engine.Result{Err: errTimeout}
	}
	send := func() engine.Result {
		s.CurrentWrite = &EngineWrite{request.Write, sender, request.Sender().Key()}
		defer func() { s.CurrentWrite = nil }()
		return deliver()
	}
	var result engine.Result
	if i := slices.IndexFunc(s.faults, func(f *fault) bool {
		return f.remaining != 0 && f.kind == request.Ref.Kind && f.verb == verbName(request.Verb) || f.percent > 0 && s.rand.IntN(100) < f.percent
	}); i >= 0 {
		s.faults[i].remaining--
		result.Err = s.faults[i].mode.inject(request.Ref, send)
	} else {
		result = send()
	}
	if request.Object != nil {
		s.aliases.add(request.Object)
	}
	if request.Ref.Kind != cluster.KindLease {
		line := verbName(request.Verb) + " " + request.Ref.String()
		if result.Err != nil {
			line += " (failed)"
		}
		s.writes = append(s.writes, line)
	}
	return result
}

// EngineWrite is a write of the engine's, and the controller and key that it comes from.
type EngineWrite struct {
	*effect.Write
	Controller registry.Name
	Key        cluster.Ref
}

// senderOf panics at a request that RBAC would refuse on a real cluster.
func (s *Session) senderOf(request *engine.Request) registry.Name {
	index := request.Sender().ControllerIndex()
	sender := s.controllers[index]
	name := s.config.Controllers[min(index, len(s.config.Controllers)-1)] // the last may be two
	if !slices.Contains(sender.Watches(), request.Ref.Kind) || request.Mutates() && !slices.Contains(name.Writes()[request.Ref.Kind], request.Verb) {
		panic(fmt.Sprintf("%s has no right to %s", name, request.Write))
	}
	return name
}
