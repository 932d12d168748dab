package manifest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const (
	first  = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\ndata:\n  k: é😀\n"
	second = `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "b"}, "data": {"k": "\u00e9\ud83d\ude00"}}`
	both   = first + "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: b}\ndata: {k: é😀}\n"
)

// describe checks the objects, and returns the first error or else each object's kind, name and data.
func describe(objects []Object, err error) string {
	for i := 0; err == nil && i < len(objects); i++ {
		err = objects[i].CheckWithoutCluster()
	}
	if err != nil {
		return err.Error()
	}
	var parts []string
	for _, object := range objects {
		parts = append(parts, fmt.Sprint(object, " ", object.Object["data"]))
	}
	return strings.Join(parts, "; ")
}

func read(text string) string { return describe(Parse("f.yaml", strings.NewReader(text))) }

func TestFilesAreReadAsPeopleSaveThem(t *testing.T) {
	utf16 := func(order unicode.Endianness, text string) string {
		encoded, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n"))
		return encoded
	}
	firstJSON := strings.Replace(second, `"b"`, `"a"`, 1)
	for name, text := range map[string]string{
		"documents":         both,
		"empty documents":   "---\n# nothing\n---\n" + both + "...\n---\n---\n# the end",
		"BOM":               "\ufeff" + both,
		"CRLF":              strings.ReplaceAll(both, "\n", "\r\n"),
		"UTF-16 little":     utf16(unicode.LittleEndian, both),
		"UTF-16 big":        utf16(unicode.BigEndian, both),
		"JSON in a row":     firstJSON + "\n\t" + second,
		"JSON from Windows": utf16(unicode.LittleEndian, "[\n"+firstJSON+",\n"+second+"]\n"),
		"List":              `{"apiVersion": "v1", "kind": "List", "items": [` + firstJSON + "," + second + "]}",
		"typed list": "apiVersion: v1\nkind: ConfigMapList\nitems:\n" +
			"- {metadata: {name: a}, data: {k: é😀}}\n- {metadata: {name: b}, data: {k: é😀}}",
		"anchors and a merge": "kind: List\nitems:\n" +
			"- &base {apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {k: é😀}}\n" +
			"- metadata: {name: b}\n  <<: *base",
	} {
		if got, want := read(text), "ConfigMap a map[k:é😀]; ConfigMap b map[k:é😀]"; got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestScalarsMeanWhatTheyDoToKubectl(t *testing.T) {
	got := read("{apiVersion: example.com/v1, kind: X, metadata: {name: a}, " +
		"data: {a: yes, b: 'yes', c: 0644, d: 2024-01-02, e: 1.5, 80: ~}}")
	if want := "X a map[80:<nil> a:true b:yes c:420 d:2024-01-02 e:1.5]"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAnErrorNamesItsCauseAndLine(t *testing.T) {
	const pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: p}\nspec:\n  containers:\n  - name: a\n  - name: b\n"
	bomb := "a0: &a0 [" + strings.Repeat("x", 100) + "]\n"
	for i := 1; i < 30; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d, *a%[2]d, *a%[2]d]\n", i, i-1)
	}
	for _, test := range []struct{ text, want string }{
		{first + "---\na: b\n\tc: d", "f.yaml:9: found a tab character"},
		{first + first, `f.yaml:7: "apiVersion" is set again, after line 1; is a "---" missing`},
		{first + "  v: {{ .Values.v }}", "f.yaml:7: a key must be plain text; is this a template"},
		{first + "  v: caf\xe9\n", "f.yaml:7: incomplete UTF-8 octet sequence; save the file as UTF-8"},
		{
			pod + "    image: x\n   ports: []",
			"f.yaml:9: did not find expected key, while parsing a block mapping that starts on line 5",
		},
		{first + "  v: *nowhere", "f.yaml:7: unknown anchor"},
		{first + "  v: .inf", `f.yaml:7: ".inf" is not a value`},
		{first + "  port: 80", "f.yaml:7: ConfigMap a: data.port must be text (put it in quotes)"},
		{pod + "    imag: x", `f.yaml:8: Pod p: unknown field "spec.containers[1].imag"`},
		{
			pod + "    ports:\n    - containerPort: http",
			"f.yaml:9: Pod p: spec.containers[1].ports[0].containerPort must be a whole number",
		},
		{pod + "    env: {a: b}", "f.yaml:8: Pod p: spec.containers[1].env must be a list"},
		{
			"kind: CronJob\napiVersion: batch/v1beta1\nmetadata: {name: c}",
			"f.yaml:2: CronJob c: batch/v1beta1 was removed in Kubernetes 1.25; use batch/v1",
		},
		{first + "---\napiVersion: v1\nmetadata: {name: b}", "f.yaml:8: the object has no kind"},
		{"apiVersion: v1\nkind: Pod", "f.yaml:1: the Pod needs a metadata.name"},
		{
			"apiVersion: apps/v1\nkind: deployment\nmetadata: {name: d}",
			"f.yaml:2: deployment d: there is no kind deployment in apps/v1; there is Deployment in apps/v1",
		},
		{
			"apiVersion: app/v1\nkind: Deployment\nmetadata: {name: d}",
			"there is no kind Deployment in app/v1; there is Deployment in apps/v1",
		},
		{"apiVersion: v1\nkind: Servce\nmetadata: {name: s}", "there is no kind Servce in v1"},
		{
			"apiVersion: storage.k8s.io/v1\nkind: StorageClas\nmetadata: {name: s}",
			"f.yaml:2: StorageClas s: there is no kind StorageClas in storage.k8s.io/v1; there is StorageClass in",
		},
		{"apiVersion: networking.k8.io/v1\nkind: Ingress\nmetadata: {name: s}", "there is Ingress in networking.k8s.io/v1"},
		{"apiVersion: v1\nkind: Route\nmetadata: {name: s}", "there is no kind Route in v1"},
		{"apiVersion: a.io/v1\nkind: Config Map\nmetadata: {name: s}", `f.yaml:1: "Config Map" cannot be a kind`},
		{
			pod + "status:\n  conditions:\n  - {type: a}\n  - type: b\n    lastProbeTime: 2024-01-02",
			`f.yaml:12: Pod p: status.conditions[1].lastProbeTime is "2024-01-02", and must be a time such as`,
		},
		{
			pod + "    resources:\n      limits: {cpu: 1, memory: 2 GB}",
			`f.yaml:9: Pod p: spec.containers[1].resources.limits.memory is "2 GB", and must be a quantity such as`,
		},
		{pod + "    resources:\n      limits: {cpu: {a: 1}}", `limits.cpu is {"a":1}, and must be a quantity`},
		{pod + "    livenessProbe:\n      tcpSocket: {port: 1.5}", "f.yaml:9: Pod p: spec.containers[1].livenessProbe.tcpSocket.port"},
		{first + "binaryData: {a: YQ==, b: not base64}", "f.yaml:7: ConfigMap a: binaryData.b: illegal base64"},
		{first + "---\r\na:\r\n\tb: c", `f.yaml:9: found character that cannot start any token: "\t"`},
		{"just words", "f.yaml:1: this is not a Kubernetes object"},
		{"{\n\"a\": 1,\n\"b\": [", "f.yaml:3: the JSON ends too soon"},
		{"{\n\"a\": 1\n\"b\": 2}", "f.yaml:3: invalid character"},
		{bomb, "f.yaml:1: this object, with any aliases expanded, is over the limit of 3 MiB"},
		{"a: &a [*a]", "nested more than 200 deep"},
		{"a: &a {<<: *a}", "nested more than 200 deep"},
		{strings.Repeat("[", 100_000), "nested more than 200 deep"},
		{strings.Repeat("#", MaxFileBytes+1), "f.yaml: the file is over the limit of 64 MiB"},
	} {
		if got := read(test.text); !strings.Contains(got, test.want) {
			t.Errorf("got %.200q, want %q", got, test.want)
		}
	}
}

func TestCustomResourcesAndNewerKindsAreNotTakenForMisspellings(t *testing.T) {
	for _, kind := range []string{
		"serving.knative.dev/v1, kind: Service",
		"apps.kruise.io/v1beta1, kind: StatefulSet",
		"snapshot.storage.k8s.io/v1, kind: VolumeSnapshot",
		"policy.networking.k8s.io/v1alpha1, kind: AdminNetworkPolicy",
		"apiextensions.k8s.io/v1, kind: CustomResourceDefinition",
		"storage.k8s.io/v1, kind: Invention",
		"networking.k8s.io/v2, kind: Ingress",
	} {
		if got := read("{metadata: {name: a}, apiVersion: " + kind + "}"); !strings.HasSuffix(got, " a <nil>") {
			t.Error(got)
		}
	}
}

func TestASyntaxErrorInAKustomizationHasItsLineInTheFile(t *testing.T) {
	folder := t.TempDir()
	for name, text := range map[string]string{"kustomization.yaml": "resources: [a.yaml]", "a.yaml": first + "---\na: b\n\tc: d"} {
		if err := os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if got, want := describe(Source{Kustomization: folder}.Read()), "a.yaml:9: found a tab"; !strings.Contains(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestFoldersMayHoldOtherFiles(t *testing.T) {
	folder := t.TempDir()
	for name, text := range map[string]string{
		"a.YAML":             first,
		"sub/b.json":         second,
		"README.md":          "# hello",
		"._a.yaml":           "\x00\x05",
		"values.yaml":        "replicas: 3",
		"kustomization.yaml": "resources: [a.YAML]",
		"empty.yml":          "",
	} {
		path := filepath.Join(folder, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	var skipped []string
	source := Source{Paths: []string{folder}, OnSkip: func(path, _ string) { skipped = append(skipped, filepath.Base(path)) }}
	got := describe(source.Read())
	got += fmt.Sprint(skipped)
	if want := "ConfigMap a map[k:é😀][kustomization.yaml values.yaml]"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	source.Recursive = true
	if got := describe(source.Read()); !strings.Contains(got, "ConfigMap b") {
		t.Errorf("-R did not descend: %q", got)
	}
	for path, want := range map[string]string{
		"empty.yml":   "no objects found in",
		"values.yaml": "not a Kubernetes object",
		"absent.yaml": "no such file",
	} {
		source.Paths = []string{filepath.Join(folder, path)}
		if got := describe(source.Read()); !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", path, got, want)
		}
	}
}

func TestValuesKeepTheirTypes(t *testing.T) {
	const object = `{"apiVersion":"v1","kind":"X","metadata":{"name":"x"},` +
		`"values":[6,-1,1.5,9007199254740993,true,null,"6","true","null",{},[]]}`
	for form, text := range map[string]string{"JSON": object, "YAML": "---\n" + object} {
		objects, err := Parse("f", strings.NewReader(text))
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := objects[0].MarshalJSON(); strings.TrimSpace(string(got)) != object {
			t.Errorf("%s: got %s", form, got)
		}
	}
}
