package sim_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/muster-k8s/muster/internal/driver/sim/apiserver"
	"github.com/muster-k8s/muster/internal/testing/transcript"
)

func TestASeedDecidesTheWholeHistory(t *testing.T) {
	history := func(seed uint64) string {
		var log strings.Builder
		s := transcript.NewSession(seed)
		s.OnChange = func(event apiserver.Event) {
			if err := json.NewEncoder(&log).Encode(event); err != nil {
				t.Fatal(err)
			}
		}
		_, err := s.Run(`nodes 5
			apply web replicas=12 ready-after=2s
			apply rc/old replicas=4
			settle
			apply web image=v2
			wait 3s
			delete node/node-1
			restart
			apply web replicas=5
			settle`)
		if err != nil {
			t.Fatal(err)
		}
		return log.String()
	}
	first := history(7)
	if history(7) != first {
		t.Error("one seed gave two histories")
	}
	if history(8) == first {
		t.Error("two seeds gave one history")
	}
}
