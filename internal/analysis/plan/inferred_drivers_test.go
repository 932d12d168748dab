package plan_test

import (
	"testing"

	"github.com/muster-k8s/muster/internal/analysis/plan"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/testing/transcript"
)

// The volume's pod is on a lost node, so its replacement starts only if the volume needs no attach.
func TestWithoutCSIDriversTheNodesShowWhichVolumesAttach(t *testing.T) {
	for attached, want := range map[string]plan.Verdict{
		"kubernetes.io/csi/disk^data":  plan.GetsStuck,
		"kubernetes.io/csi/other^data": plan.OK,
	} {
		session := transcript.NewSession(1)
		_, err := session.Run(`
nodes 1
apply pv/data
apply pvc/data
apply wiki pod.volumes=[{name: data, persistentVolumeClaim: {claimName: data}}]
settle
nodes 1
settle
apply node labels={sim.muster.dev/node: "false"}
status node/node-0 volumesAttached=[{name: "` + attached + `", devicePath: ""}]`)
		if err != nil {
			t.Fatal(err)
		}
		start, err := session.Snapshot()
		if err != nil {
			t.Fatal(err)
		}
		start.Has[cluster.KindCSIDriver] = false
		request := newRequest(start)
		request.LoseNodes = []string{"node-0"}
		report, err := plan.Run(t.Context(), request)
		if err != nil {
			t.Fatal(err)
		}
		if report.Verdict != want {
			t.Errorf("with %s attached, want %s:\n%s", attached, want, report.Text(0))
		}
	}
}
