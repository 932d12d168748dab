package plan_test

import (
	"cmp"
	"slices"
	"testing"

	"github.com/muster-k8s/muster/internal/analysis/plan"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

func TestAnyObjectOfAnUntidyClusterCanBeDeletedDuringADrain(t *testing.T) {
	start := readDump(t, dumpOf(t, untidyCluster+`
apply sc/disk
apply sts/store claims=[{metadata: {name: a}, spec: {storageClassName: disk, accessModes: [ReadWriteOnce]}}]
apply job/report
apply hpa/web spec.scaleTargetRef={kind: Deployment, name: web} spec.maxReplicas=9
apply quota/all spec.hard={pods: 99}
wait 5s`))
	baseline := plan.NewBaseline(newRequest(start))
	for _, kind := range plan.DeletableKinds() {
		for _, object := range start.Of(kind) {
			ref := cluster.RefOf(object)
			drained := "node-0"
			if ref == cluster.NodeRef(drained) {
				drained = "node-1"
			}
			name := cmp.Or(ref.Namespace, "default") + "/" + ref.String()
			report, err := baseline.Run(t.Context(), plan.Scenario{Delete: []string{name}, Drain: []string{drained}, MaxParallel: 1})
			if err != nil {
				t.Fatalf("deleting %s: %v", name, err)
			}
			isGone := func(w *plan.Workload) bool {
				return w.Kind == kind.String() && w.Name == ref.Name && w.Gone && w.Outcome == plan.Complete && !w.Downtime
			}
			isWorkload := slices.Contains(plan.KindsWithDowntime(), kind) && cluster.ControllerOf(object) == nil
			if slices.ContainsFunc(report.Workloads, isGone) != isWorkload {
				t.Errorf("after deleting %s:\n%s", name, report.Text(0))
			}
		}
	}
}
