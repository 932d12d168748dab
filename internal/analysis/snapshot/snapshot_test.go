package snapshot

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/yaml"

	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

func read(text string) (*Snapshot, error) {
	return Read("f", strings.NewReader(text), func(int) error { return nil })
}

func fixture(t *testing.T) string {
	t.Helper()
	data, err := os.ReadFile("testdata/format-1.json")
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// A released version wrote the fixture. It must never change, and every later version must be able to read it.
func TestTheFirstFormatIsRead(t *testing.T) {
	s, err := read(fixture(t))
	if err != nil {
		t.Fatal(err)
	}
	ref := cluster.Ref{Kind: cluster.KindDeployment, Namespace: "default", Name: "web"}
	manifest := map[string]any{"command": []any{"serve", "--port=80"}}
	s.Redact(manifest)
	stored := s.Get(ref).(*appsv1.Deployment).Spec.Template.Spec.Containers[0].Command
	if fmt.Sprint(stored) != fmt.Sprint(manifest["command"]) || stored[0] == "serve" {
		t.Errorf("the snapshot has %v, and the same values redact to %v", stored, manifest["command"])
	}
	if !s.ManagedBy.Runs(registry.Deployment) {
		t.Error("Muster's Lease was lost")
	}
	if !s.Has[cluster.KindDisruptionBudget] {
		t.Error("the list of resources was lost")
	}
	if s.LastApplied(ref)["spec"] == nil {
		t.Error("the last applied spec was lost")
	}
	if len(s.Of(cluster.KindPod)) != 1 {
		t.Error("the pod was lost")
	}
}

// asKubectlWrites returns the fixture without its header and with sorted keys, so the List's kind follows its
// items.
func asKubectlWrites(t *testing.T) (asJSON, asYAML string) {
	t.Helper()
	var list map[string]any
	if err := json.Unmarshal([]byte(fixture(t)), &list); err != nil {
		t.Fatal(err)
	}
	delete(list, headerKey)
	indented, _ := json.MarshalIndent(list, "", "    ")
	converted, _ := yaml.Marshal(list)
	return string(indented), string(converted)
}

func TestFilesAreReadAsPeopleSaveThem(t *testing.T) {
	asJSON, asYAML := asKubectlWrites(t)
	encoder := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder()
	utf16, _ := encoder.String(strings.ReplaceAll(asYAML, "\n", "\r\n"))
	head, rest, _ := strings.Cut(asYAML, "items:\n")
	items, tail, _ := strings.Cut(rest, "\nkind: List")
	for name, text := range map[string]string{
		"JSON":              asJSON,
		"YAML":              asYAML,
		"from PowerShell":   utf16,
		"two lists in JSON": asJSON + "\n" + asJSON,
		"two lists in YAML": asYAML + "---\n" + asYAML,
		"indented items":    head + "items:\n  # all of them\n  " + strings.ReplaceAll(items, "\n", "\n  ") + "\nkind: List" + tail,
		"flow style":        "# a comment\n" + strings.ReplaceAll(asJSON, "\n", " "),
	} {
		if s, err := read(text); err != nil || len(s.Of(cluster.KindNode)) != 1 || len(s.Of(cluster.KindPod)) != 1 {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestATruncatedFileIsRejected(t *testing.T) {
	asJSON, asYAML := asKubectlWrites(t)
	// A YAML file that ends after the List's kind has lost nothing that matters.
	throughKind := asYAML[:strings.LastIndex(asYAML, "kind: List")+len("kind: List")]
	for _, text := range []string{strings.TrimSpace(fixture(t)), asJSON, throughKind} {
		for end := len(text) - 1; end >= 0; end -= 1 + (len(text)-end)/20 {
			if _, err := read(text[:end]); err == nil {
				t.Fatalf("no error for the first %d of %d bytes, which end in %q", end, len(text), text[max(end-40, 0):end])
			}
		}
	}
}

// endless is a reader that repeats one byte forever.
type endless byte

func (e endless) Read(buffer []byte) (int, error) {
	return copy(buffer, bytes.Repeat([]byte{byte(e)}, len(buffer))), nil
}

func TestAnErrorNamesItsCause(t *testing.T) {
	bomb := "a0: &a0 [" + strings.Repeat("x", 100) + "]\n"
	for i := 1; i < 30; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d, *a%[2]d, *a%[2]d]\n", i, i-1)
	}
	const invalidSecondItem = "items:\n" +
		"- {apiVersion: v1, kind: Node, metadata: {name: a}}\n" +
		"- {apiVersion: v1, kind: Node, spec: 5}\n"
	deeplyNested := strings.Repeat("[", 300) + strings.Repeat("]", 300)
	for want, source := range map[string]io.Reader{
		"it has no nodes":                     strings.NewReader(`{"apiVersion": "v1", "kind": "List", "items": []}`),
		"has format 3":                        strings.NewReader(strings.Replace(fixture(t), `"version":1`, `"version":3`, 1)),
		"nested more than 200 deep":           strings.NewReader(`{"items": [` + deeplyNested + "]}"),
		"f: an object is over the limit of 3": io.MultiReader(strings.NewReader(`{"items": ["`), endless('x')),
		"an object is over the limit of 3":    io.MultiReader(strings.NewReader("items:\n- a: "), endless('x')),
		"over the limit":                      strings.NewReader(bomb),
		"f:3: ":                               strings.NewReader(invalidSecondItem),
	} {
		if _, err := Read("f", source, func(int) error { return nil }); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
