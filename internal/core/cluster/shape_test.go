package cluster

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/muster-k8s/muster/internal/testing/fill"
)

func record(t *testing.T, c *Compactor, text string) *Pod {
	t.Helper()
	var pod corev1.Pod
	if err := yaml.UnmarshalStrict([]byte(text), &pod); err != nil {
		t.Fatal(err)
	}
	return c.Pod(&pod)
}

func TestPodsShareAShapeUnlessSchedulingCouldDiffer(t *testing.T) {
	const app = "containers: [{name: a, resources: {requests: {cpu: 1}}}]"
	pin := func(node string) string {
		return "spec: {affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: " +
			"[{matchFields: [{key: metadata.name, operator: In, values: [" + node + "]}]}]}}}}"
	}
	for _, test := range []struct {
		a, b string
		same bool
	}{
		{
			"spec: {hostname: a, volumes: [{name: token-a, projected: {}}]}",
			"spec: {hostname: b, volumes: [{name: token-b, projected: {}}]}",
			true,
		},
		{pin("a"), pin("b"), true},
		{
			"spec: {" + app + "}",
			"{spec: {nodeName: a, " + app + "}, status: {containerStatuses: [{name: a, allocatedResources: {cpu: 1000m}}]}}",
			true,
		},
		{
			"spec: {" + app + "}",
			"{spec: {" + app + "}, status: {containerStatuses: [{name: a, resources: {requests: {cpu: 2}}}]}}",
			false,
		},
		{"metadata: {labels: {a: b}}", "metadata: {labels: {a: c}}", false},
		{"metadata: {namespace: a}", "metadata: {namespace: b}", false},
		{
			"{metadata: {name: a}, spec: {volumes: [{name: v, ephemeral: {}}]}}",
			"{metadata: {name: b}, spec: {volumes: [{name: v, ephemeral: {}}]}}",
			false,
		},
	} {
		var c Compactor
		if a, b := record(t, &c, test.a), record(t, &c, test.b); (a.Shape == b.Shape) != test.same {
			t.Errorf("%s and %s: want the same shape to be %v", test.a, test.b, test.same)
		}
	}
}

func TestAPodBeingShrunkHoldsItsOldRequests(t *testing.T) {
	pod := record(t, new(Compactor), `{spec: {containers: [{name: a, resources: {requests: {cpu: 1}}}]},
		status: {containerStatuses: [{name: a, resources: {requests: {cpu: 2}}}]}}`)
	if got := pod.Shape.Requests.MilliCPU; got != 2000 {
		t.Errorf("got %dm, want 2000m", got)
	}
}

func TestPodsThatShareMemoryGetTheShapesThatTheyWouldOtherwise(t *testing.T) {
	for seed := range int64(4) {
		first, other := fill.Every[corev1.Pod](seed), fill.Every[corev1.Pod](seed+100)
		first.Status = corev1.PodStatus{}
		first.Spec.Volumes = []corev1.Volume{{Name: "data"}} // A pod with an ephemeral volume shares no shape.
		table := new(shapeTable)
		table.ofShared(first)
		check := func(field string, pod *corev1.Pod) {
			want, _ := table.of(pod, false)
			if got, _ := table.ofShared(pod); got != want {
				t.Errorf("a pod with another %s gets the wrong shape", field)
			}
		}
		for field, spec := range fill.WithOneFieldOf(&first.Spec, &other.Spec) {
			check(field, &corev1.Pod{ObjectMeta: first.ObjectMeta, Spec: *spec})
		}
		for field, metadata := range fill.WithOneFieldOf(&first.ObjectMeta, &other.ObjectMeta) {
			check(field, &corev1.Pod{ObjectMeta: *metadata, Spec: first.Spec})
		}
	}
}
