package transcript

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/muster-k8s/muster/internal/cluster"
	"github.com/muster-k8s/muster/internal/effect"
	"github.com/muster-k8s/muster/internal/engine"
)

// fault spoils requests of one verb and kind.
type fault struct {
	verb string
	kind cluster.Kind
	mode faultMode
	// left is how many more it spoils; negative for all.
	left int
}

type faultMode string

const (
	refused faultMode = "refused" // the server says no
	dropped faultMode = "dropped" // it times out and does not land
	unheard faultMode = "unheard" // it lands, but the answer is lost
)

var errTimeout = errors.New("the request timed out")

// verbName is one word for each verb, which is "status" for a status patch.
func verbName(verb effect.Verb) string {
	if verb == effect.VerbPatchStatus {
		return "status"
	}
	return verb.String()
}

// addFault takes VERB KIND MODE, and optionally how many times.
func (s *Session) addFault(args []string) (err error) {
	kind, known := cluster.ParseKind(args[1])
	f := &fault{verb: args[0], kind: kind, mode: faultMode(args[2]), left: -1}
	if !known || !slices.Contains([]faultMode{refused, dropped, unheard}, f.mode) {
		return fmt.Errorf("no such kind or mode: %s", strings.Join(args[1:3], " "))
	}
	if len(args) > 3 {
		f.left, err = strconv.Atoi(args[3])
	}
	s.faults = append(s.faults, f)
	return err
}

func (s *Session) heal([]string) error {
	s.faults = nil
	return nil
}

// outage is "wait" with the API server out of reach.
func (s *Session) outage(args []string) error {
	s.cutOff = true
	defer func() { s.cutOff = false }()
	return s.wait(args)
}

func (s *Session) stall(stalled bool) func([]string) error {
	return func(args []string) error {
		kind, known := cluster.ParseKind(args[0])
		if !known {
			return fmt.Errorf("no such kind: %s", args[0])
		}
		s.Sim.Stalled[kind] = stalled
		return nil
	}
}

func (s *Session) intercept(request *engine.Request, send func() engine.Result) engine.Result {
	s.requireRight(request)
	if s.cutOff {
		return engine.Result{Err: errTimeout}
	}
	i := slices.IndexFunc(s.faults, func(f *fault) bool {
		return f.left != 0 && f.kind == request.Ref.Kind && f.verb == verbName(request.Verb)
	})
	result := engine.Result{Err: errTimeout}
	switch {
	case i < 0:
		result = send()
	case s.faults[i].mode == refused:
		result.Err = apierrors.NewForbidden(request.Ref.Kind.GroupResource(), request.Ref.Name, errors.New("denied by the test"))
	case s.faults[i].mode == unheard:
		send()
	}
	if i >= 0 {
		s.faults[i].left--
	}
	if request.Object != nil {
		s.aliases.learn(request.Object)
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

// requireRight panics at a request that RBAC would refuse on a real cluster.
func (s *Session) requireRight(request *engine.Request) {
	sender := request.Sender().Controller()
	name := s.config.Controllers[min(slices.Index(s.built, sender), len(s.config.Controllers)-1)] // the last may be two
	if !slices.Contains(sender.Watches(), request.Ref.Kind) || request.Changes() && !slices.Contains(name.Writes()[request.Ref.Kind], request.Verb) {
		panic(fmt.Sprintf("%s has no right to %s", name, request.Write))
	}
}
