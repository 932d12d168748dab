package e2e

import (
	"errors"
	"strings"
	"testing"

	"github.com/muster-k8s/muster/test/harness"
)

func TestRealManifestsBecomeAvailableUnedited(t *testing.T) {
	t.Parallel()
	for _, source := range []struct {
		name      string
		workloads int
	}{
		{"online-boutique", 12}, {"podinfo", 2}, {"kube-prometheus", 4}, {"metallb", 2},
		{"ingress-nginx", 1}, {"gke-mysql", 1}, {"kubernetes-examples", 5},
	} {
		t.Run(source.name, func(t *testing.T) {
			folder := harness.CorpusPath(t, source.name)
			requirePlanOutcomes(t, harness.NewShell(t), repeat(source.workloads, "complete"), "", "--nodes=3", "-R", "-f", folder)
			cluster := harness.Up(t)
			output := cluster.Muster("apply", "-R", "-f", folder, "--timeout=100s")
			if got := strings.Count(output, ": complete, "); got != source.workloads {
				t.Errorf("%d rollouts completed, want %d:\n%s", got, source.workloads, output)
			}
			harness.Eventually(t, func() error {
				const statePath = `{.metadata.name}:{.status.phase}:{.status.conditions[?(@.type=="Ready")].status}`
				for _, state := range cluster.Get("pods -A", statePath) {
					if !strings.HasSuffix(state, ":Running:True") && !strings.Contains(state, ":Succeeded:") {
						return errors.New(state)
					}
				}
				return nil
			})
			requireVolumesInPodZones(t, cluster)
			snapshot := cluster.Muster("snapshot")
			requirePlanOutcomes(t, cluster.Shell, repeat(source.workloads, "unchanged"), snapshot, "--snapshot=-", "-R", "-f", folder)
		})
	}
}
