package snapshot

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"strings"
	"testing"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

const (
	nodeA = `{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a"}}`
	nodeB = `{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "b"}}`
	// itemsWithoutKind are the same nodes as the API server lists them.
	itemsWithoutKind = `"items": [{"metadata": {"name": "a"}}, {"metadata": {"name": "b"}}]`
	nodeAInYAML      = "apiVersion: v1\nkind: Node\nmetadata: {name: a}\n"
)

func compress(text string) string {
	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	_, _ = writer.Write([]byte(text))
	_ = writer.Close()
	return compressed.String()
}

func TestListsAreReadAsOtherProgramsWriteThem(t *testing.T) {
	const rawList = `{"kind": "NodeList", "apiVersion": "v1", ` + itemsWithoutKind + "}"
	for name, text := range map[string]string{
		"gzip":                     compress(nodeA + nodeB),
		"gzip, appended to":        compress(nodeAInYAML) + compress("---\n"+nodeB),
		"kubectl get --raw":        rawList,
		"with sorted keys":         `{"apiVersion": "v1", ` + itemsWithoutKind + `, "kind": "NodeList"}`,
		"a typed list in YAML":     "apiVersion: v1\nitems:\n- metadata: {name: a}\n- metadata: {name: b}\nkind: NodeList\n",
		"among other typed lists":  `{"apiVersion": "v1", ` + itemsWithoutKind + `, "kind": "EventList"}` + rawList,
		"jq .items":                "[\n" + nodeA + ",\n" + nodeB + "\n]\n",
		"jq --slurp":               "[" + rawList + "]",
		"yq .items":                "- " + nodeA + "\n- " + nodeB,
		"JSON separated by dashes": nodeA + "\n---\n" + nodeB,
		"with kinds that are not read": nodeA + nodeB + `{"apiVersion": "batch/v1", "kind": "CronJob"}` +
			`{"apiVersion": "longhorn.io/v1", "kind": "Node"} {"apiVersion": "apps/v1", "kind": "Invention"}`,
	} {
		s, err := read(text)
		if err != nil || len(s.Of(cluster.KindNode)) != 2 || s.Get(cluster.NodeRef("b")) == nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAnEmptyTypedListShowsThatTheClusterHasNone(t *testing.T) {
	s, err := read(nodeA + `{"kind": "PodDisruptionBudgetList", "apiVersion": "policy/v1", "items": []}`)
	if err != nil || !s.Has[cluster.KindDisruptionBudget] || s.Has[cluster.KindPod] {
		t.Errorf("the snapshot should include budgets, and not pods: %v", err)
	}
}

func TestAListInFlowStyleMayBeLargerThanAnObject(t *testing.T) {
	const nodes = 26
	megabyte := strings.Repeat("x", 1<<20)
	for _, lineBreak := range []string{"\n", ""} {
		var text strings.Builder
		text.WriteString(`--- {apiVersion: "v1", items: [`)
		for i := range nodes {
			fmt.Fprintf(&text, `{apiVersion: "v1", kind: "Node", metadata: {name: "n%d"}, other: "%s"},%s`, i, megabyte, lineBreak)
		}
		text.WriteString(`], kind: "List"}`)
		if s, err := read(text.String()); err != nil || len(s.Of(cluster.KindNode)) != nodes {
			t.Errorf("with the line break %q: %v", lineBreak, err)
		}
	}
}

func TestAnErrorHasItsLineInTheFile(t *testing.T) {
	const (
		list       = nodeAInYAML + "---\napiVersion: v1\nitems:\n- " + nodeA + "\n- " + nodeB + "\n"
		jsonList   = "{\"apiVersion\": \"v1\",\n\"items\": [\n" + nodeA + ",\n"
		badTime    = `{"apiVersion": "v1", "kind": "Node", "metadata": {"creationTimestamp": "today", "name": "c"}}`
		timeError  = `Node c: metadata.creationTimestamp is "today", and must be a time such as`
		largeItems = 5000
	)
	compressed := compress(list + "kind: List\n")
	for _, test := range []struct{ text, want string }{
		{list + "- a: 1\n  a: 2\n", `f:10: "a" is set again, after line 9`},
		{list + "- a:\n    b: 1\n   c: 2\n", "f:11: did not find expected key, while parsing a block mapping that starts on line 9"},
		{list + "kind: List\nmetadata: *nowhere\n", "f:10: unknown anchor"},
		{list + "kind: List\napiVersion: v1\n", `f:10: "apiVersion" is set again, after line 5`},
		{list + "- " + badTime, "f:9: " + timeError},
		{nodeAInYAML + "---\n# a comment\n" + badTime, "f:6: " + timeError},
		{"{items: [\n" + strings.Repeat(nodeA+",\n", largeItems) + badTime + "]}", fmt.Sprintf("f:%d: %s", largeItems+2, timeError)},
		{jsonList + badTime + "]}", "f:4: " + timeError},
		{jsonList + "{\"a\": 1,\n\"b\": 2\n\"c\": 3}]}", "f:6: invalid character"},
		{jsonList + nodeB + "\n" + nodeB + "]}", "f:5: invalid character '{' after array element (expecting ','"},
		{jsonList + "5]}", "f:4: this is not a Kubernetes object"},
		{nodeA + "\n\n---\na: *nowhere", "f:4: unknown anchor"},
		{nodeA + "\n==== START logs for container a of pod b ====\n", `f:2: the logs of "kubectl cluster-info dump" start here`},
		{"[\n" + `{"metadata": {"name": "a"}}]`, `f:2: "a" has no apiVersion or no kind, and is not in a list such as NodeList`},
		{list + "- {apiVersion: v1, kind: List, items: [" + nodeA + "]}", "f:9: a list is an item of another list"},
		{list + "- {apiVersion: apps/v1, kind: Deploymnet}", "f:9: there is no kind Deploymnet in apps/v1; there is Deployment"},
		{list + "- {apiVersion: v1, kind: PodDisruptionBudget}", "there is PodDisruptionBudget in policy/v1"},
		{list + "- {apiVersion: storage.k8s.io/v1, kind: storageclass}", "there is StorageClass in storage.k8s.io/v1"},
		{`{"kind": "PodList", "apiVersion": "v1", "metadata": {"continue": "a"}}`, "f:1: this PodList is only one page"},
		{nodeAInYAML + "==== START logs for container a of pod b ====\n", `f:4: the logs of "kubectl cluster-info dump"`},
		{list + "- {apiVersion: v1, kind: Ｎｏｄｅ}", `f:9: "Ｎｏｄｅ" cannot be a kind`},
		{list + "- {apiVersion: v1, kind: Pod, metadata: {name: a, namespace: Shop}}", "f:9: pod/a: metadata.namespace: Invalid"},
		{compressed[:len(compressed)-4], "f: the file ends too soon"},
	} {
		if _, err := read(test.text); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("got %v, want %q", err, test.want)
		}
	}
}

func TestASelectorThatNoAPIServerWouldStoreIsRefused(t *testing.T) {
	file := func(kind, selector string) string {
		return nodeAInYAML + "---\n{apiVersion: " + kind + ", metadata: {name: w}, spec: {selector: " + selector +
			", template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c}]}}}}"
	}
	requireError := func(kind, selector, want string) {
		t.Helper()
		if _, err := read(file(kind, selector)); err == nil || !strings.Contains(err.Error(), "/w: "+want) {
			t.Errorf("%s with %s: got %v, want %q", kind, selector, err, want)
		}
	}
	for _, name := range []string{"Deployment", "ReplicaSet", "StatefulSet", "DaemonSet"} {
		kind := "apps/v1, kind: " + name
		requireError(kind, "null", "spec.selector: Required")
		requireError(kind, "{}", "spec.selector: Required")
		requireError(kind, "{matchLabels: {a: my web}}", `spec.selector.matchLabels: Invalid value: "my web"`)
		requireError(kind, "{matchExpressions: [{key: a, operator: Is}]}", "spec.selector.matchExpressions[0].operator")
		requireError(kind, "{matchLabels: {a: c}}", "spec.template.metadata.labels: Invalid")
	}
	const budget = "policy/v1, kind: PodDisruptionBudget"
	requireError("v1, kind: ReplicationController", "{a: c}", "spec.template.metadata.labels: Invalid")
	requireError(budget, "{matchLabels: {a: my web}}", "spec.selector.matchLabels: Invalid")

	// A cluster can have each of these.
	const oldExpression = "{matchExpressions: [{key: a, operator: In, values: [my web]}]}"
	for _, text := range []string{file(budget, "{}"), file(budget, oldExpression), file("apps/v1, kind: DaemonSet", oldExpression)} {
		if _, err := read(text); err != nil {
			t.Error(err)
		}
	}
}
