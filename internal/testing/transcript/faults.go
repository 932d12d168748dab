package transcript

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/driver/sim"
	"github.com/muster-k8s/muster/internal/driver/sim/apiserver"
	"github.com/muster-k8s/muster/internal/engine"
)

// fault makes requests fail: either those of one verb and target, or a percentage of all.
type fault struct {
	mode faultMode
	// verb and target are set by "fail", and percent by "flaky".
	verb    string
	target  target
	percent int
	// remaining is how many more requests of that verb and target fail. It is negative if there is no limit.
	remaining int
}

// matches reports whether the fault applies to a request. A fault with a percentage draws a random number for that.
func (f *fault) matches(request *engine.Request, store *apiserver.Server, random *rand.Rand) bool {
	if f.percent > 0 {
		return random.IntN(100) < f.percent
	}
	if f.remaining == 0 || f.target.kind != request.Ref.Kind || f.verb != verbName(request.Verb) {
		return false
	}
	if f.target.name == "" && f.target.node == "" {
		return true
	}
	if request.Verb == effect.VerbCreate {
		return f.target.matches(onIntendedNode(request.Object))
	}
	object := store.Get(request.Ref)
	return object != nil && f.target.matches(object)
}

// onIntendedNode returns a DaemonSet's new pod as if it were bound to its node, and any other object as it is.
func onIntendedNode(object cluster.APIObject) cluster.APIObject {
	pod, isPod := object.(*corev1.Pod)
	if !isPod || pod.Spec.NodeName != "" {
		return object
	}
	bound := *pod
	bound.Spec.NodeName = new(cluster.Compactor).Pod(pod).PinnedTo
	return &bound
}

// faultMode is the way in which a request fails. The values are the words that transcripts use.
type faultMode string

const (
	refused    faultMode = "refused"    // The server answers 403 Forbidden.
	conflicted faultMode = "conflicted" // The server answers 409 Conflict.
	throttled  faultMode = "throttled"  // The server answers 429 Too Many Requests.
	dropped    faultMode = "dropped"    // The request times out, and is not applied.
	unheard    faultMode = "unheard"    // The request is applied, and times out because its response is lost.
)

var errTimeout = errors.New("the request timed out")

func parseMode(word string) (faultMode, error) {
	switch mode := faultMode(word); mode {
	case refused, conflicted, throttled, dropped, unheard:
		return mode, nil
	default:
		return "", fmt.Errorf("no such mode: %s", word)
	}
}

// inject returns the error that the engine gets for a request. It calls send if the request still reaches the server.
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

// addFault runs "fail VERB TARGET MODE [N]".
func (s *Session) addFault(args []string) error {
	target, err := parseTarget(args[1])
	if err != nil {
		return err
	}
	mode, err := parseMode(args[2])
	if err != nil {
		return err
	}
	times := -1
	if len(args) > 3 {
		times, err = strconv.Atoi(args[3])
		if err != nil {
			return err
		}
	}
	s.faults = append(s.faults, &fault{mode: mode, verb: args[0], target: target, remaining: times})
	return nil
}

// addFlakiness runs "flaky MODE PERCENT%".
func (s *Session) addFlakiness(args []string) error {
	mode, err := parseMode(args[0])
	if err != nil {
		return err
	}
	percent, err := strconv.Atoi(strings.TrimSuffix(args[1], "%"))
	if err != nil {
		return err
	}
	s.faults = append(s.faults, &fault{mode: mode, percent: percent})
	return nil
}

// heal runs "heal", which ends every fault except a stall.
func (s *Session) heal([]string) error {
	s.faults = nil
	s.Sim.Network = sim.Network{Intercept: s.intercept, Stalled: s.Sim.Stalled}
	return nil
}

// outage runs "outage DURATION [quiet]", which is "wait" during which every request times out.
func (s *Session) outage(args []string) error {
	s.unreachable = true
	defer func() { s.unreachable = false }()
	return s.wait(args)
}

// stallCommand returns the command "stall KIND" or, for false, "unstall KIND".
func stallCommand(stalled bool) commandFunc {
	return func(s *Session, args []string) error {
		kind, err := parseKind(args[0])
		if err != nil {
			return err
		}
		s.Sim.Stalled[kind] = stalled
		return nil
	}
}

// lag runs "lag KIND DURATION".
func (s *Session) lag(args []string) error {
	kind, err := parseKind(args[0])
	if err != nil {
		return err
	}
	s.Sim.Lag[kind], err = time.ParseDuration(args[1])
	return err
}

// setLatency runs "latency DURATION".
func (s *Session) setLatency(args []string) (err error) {
	s.Sim.Latency, err = time.ParseDuration(args[0])
	return err
}

// relist runs "relist KIND".
func (s *Session) relist(args []string) error {
	kind, err := parseKind(args[0])
	if err != nil {
		return err
	}
	s.Sim.Relist(kind)
	return nil
}

// crash runs "crash N".
func (s *Session) crash(args []string) (err error) {
	s.Sim.CrashIn, err = strconv.Atoi(args[0])
	return err
}

// handOver runs "handover DURATION".
func (s *Session) handOver(args []string) error {
	gap, err := time.ParseDuration(args[0])
	if err != nil {
		return err
	}
	s.Sim.RestartAfter(gap)
	return nil
}
