package transcript

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/muster-k8s/muster/internal/analysis/plan"
	"github.com/muster-k8s/muster/internal/analysis/snapshot"
	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/manifest"
)

func encodeInto(out *bytes.Buffer, object cluster.APIObject) error {
	return json.NewEncoder(out).Encode(cluster.WithKind(object))
}

// Snapshot returns the simulated cluster, by way of a file such as kubectl writes.
func (s *Session) Snapshot() (*snapshot.Snapshot, error) {
	var file bytes.Buffer
	for _, kind := range cluster.AllKinds() {
		for _, object := range s.Sim.API.List(kind) {
			if err := encodeInto(&file, object); err != nil {
				return nil, err
			}
		}
	}
	start, err := snapshot.Read("snapshot", &file, func(int) error { return nil })
	if err == nil {
		for kind := range start.Has {
			start.Has[kind] = cluster.Kind(kind) != cluster.KindNamespace
		}
		start.Taken = s.Sim.Now().Truncate(time.Second)
	}
	return start, err
}

// propose takes what "apply" does for a new object, and keeps that as a manifest for the next plan.
func (s *Session) propose(args []string) error {
	t, err := parseTarget(args[0])
	if err != nil {
		return err
	}
	object, err := newObject(t, args[1:])
	if err != nil {
		return err
	}
	return encodeInto(&s.proposed, object)
}

// Plan takes the flags of "muster plan" that change nodes, and --muster.
func (s *Session) Plan(args ...string) (*plan.Report, error) {
	r := plan.Request{Namespace: "default", Flags: func(cluster.Ref) string { return "" }, Progress: func(int, time.Duration) {}}
	flags := pflag.NewFlagSet("plan", pflag.ContinueOnError)
	r.AddFlags(flags)
	muster := flags.Bool("muster", false, "")
	if err := flags.Parse(args); err != nil {
		return nil, err
	}
	if *muster {
		r.Service = registry.ManagedByMusterDefaults()
	}
	var startErr, manifestErr error
	r.Start, startErr = s.Snapshot()
	r.Manifests, manifestErr = manifest.Parse("proposed", &s.proposed)
	if err := cmp.Or(startErr, manifestErr); err != nil {
		return nil, err
	}
	return plan.Run(context.Background(), r)
}

func (s *Session) showPlan(args []string) error {
	report, err := s.Plan(args...)
	if err != nil {
		s.printf("error: %v", err)
		return nil
	}
	for line := range strings.Lines(report.Text(0)) {
		if line != "\n" {
			s.printf("%s", podSuffix.ReplaceAllString(strings.TrimSuffix(line, "\n"), "$1-*"))
		}
	}
	return nil
}

// podSuffix is what is hashed or random in the name of a pod that only a plan has seen.
var podSuffix = regexp.MustCompile(`\b([a-z]+)(-[4-9b-f]{8,10})?-[bcdfghj-np-tv-xz24-9]{5}\b`)
