package transcript

import (
	"github.com/muster-k8s/muster/internal/analysis/why"
	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// showWhy prints what "muster why" does: about a target or, with none, about all that is not fine.
func (s *Session) showWhy(args []string) error {
	e := &why.Explainer{
		View: viewOf(s.Sim.API, cluster.AllKinds()...), Details: s.journal, Now: s.Sim.Now(), Config: s.config,
		Flags: func(cluster.Ref) string { return "" },
	}
	if s.config.Gates.Rollouts {
		e.ManagedBy = registry.ManagedByMuster(s.config.Gates)
	}
	var found []why.Explanation
	if len(args) == 0 {
		found = e.Survey("")
	} else {
		t, err := parseTarget(args[0])
		if err != nil {
			return err
		}
		for _, object := range t.find(s.Sim.API) {
			found = append(found, e.Explain(e.View.Get(cluster.RefOf(object))))
		}
	}
	for _, x := range found {
		s.printf("%s", x.Headline(x.Ref.String(), e.Now))
		for _, line := range x.Lines(0) {
			s.printf("%s", line)
		}
	}
	if len(found) == 0 {
		s.printf("none")
	}
	return nil
}
