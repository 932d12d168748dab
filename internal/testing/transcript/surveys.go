package transcript

import (
	"context"

	"github.com/spf13/pflag"

	"github.com/muster-k8s/muster/internal/analysis/headroom"
	"github.com/muster-k8s/muster/internal/analysis/plan"
	"github.com/muster-k8s/muster/internal/analysis/resilience"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// surveyRequest starts from a redacted snapshot, and discards the proposed manifests.
func (s *Session) surveyRequest(flags *pflag.FlagSet, args []string) (plan.Request, error) {
	defer s.proposed.Reset()
	start, err := s.redactedSnapshot()
	if err != nil {
		return plan.Request{}, err
	}
	return s.requestFor(start, flags, args)
}

// Resilience is Plan for "muster resilience". It also takes that command's --scenarios.
func (s *Session) Resilience(args ...string) (report *resilience.Report, err error) {
	flags := pflag.NewFlagSet("resilience", pflag.ContinueOnError)
	kinds := flags.StringSlice("scenarios", nil, "")
	request := resilience.Request{OnProgress: func(int, int) {}}
	request.Request, err = s.surveyRequest(flags, args)
	if err != nil {
		return nil, err
	}
	for _, kind := range *kinds {
		request.Kinds = append(request.Kinds, resilience.Kind(kind))
	}
	return resilience.Run(context.Background(), request)
}

// Headroom is Plan for "muster headroom". It also takes that command's --up-to and --pool-label, and a target.
func (s *Session) Headroom(args ...string) (report *headroom.Report, err error) {
	flags := pflag.NewFlagSet("headroom", pflag.ContinueOnError)
	request := headroom.Request{OnProgress: func(int, int) {}}
	flags.IntVar(&request.UpTo, "up-to", 0, "")
	flags.StringVar(&request.PoolLabel, "pool-label", "", "")
	request.Request, err = s.surveyRequest(flags, args)
	if err != nil {
		return nil, err
	}
	if flags.NArg() > 0 {
		only, err := parseTarget(flags.Arg(0))
		if err != nil {
			return nil, err
		}
		request.Only = cluster.Ref{Kind: only.kind, Namespace: request.Namespace, Name: only.name}
	}
	return headroom.Run(context.Background(), request)
}

// showResilience runs "resilience [FLAGS]".
func (s *Session) showResilience(args []string) error {
	s.printLines(reportLines(s.Resilience(args...)))
	return nil
}

// showHeadroom runs "headroom [TARGET] [FLAGS]".
func (s *Session) showHeadroom(args []string) error {
	s.printLines(reportLines(s.Headroom(args...)))
	return nil
}

func (s *Session) printLines(lines []string) {
	for _, line := range lines {
		s.printf("%s", line)
	}
}
