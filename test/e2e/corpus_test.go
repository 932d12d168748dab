package e2e

import (
	"strings"
	"testing"

	"github.com/muster-k8s/muster/test/harness"
)

func TestRealManifestsBecomeAvailableUnedited(t *testing.T) {
	t.Parallel()
	harness.Corpus(t, "")
	c := harness.Up(t)
	for _, source := range []struct {
		name      string
		workloads int
	}{{"online-boutique", 12}, {"podinfo", 2}} {
		t.Run(source.name, func(t *testing.T) {
			c := c.In(t)
			output := c.Muster("apply", "-R", "-f", harness.Corpus(t, source.name), "--timeout=100s")
			if got := strings.Count(output, ": complete, "); got != source.workloads {
				t.Errorf("%d rollouts completed, want %d:\n%s", got, source.workloads, output)
			}
			c.Kubectl("wait deploy -A --all --for=condition=Available --timeout=100s")
			c.Kubectl("wait pods -A --field-selector=status.phase!=Succeeded --for=condition=Ready --timeout=100s")
		})
	}
}
