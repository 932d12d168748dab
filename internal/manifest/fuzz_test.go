package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

func addSeeds(f *testing.F) {
	for _, seed := range []string{
		"apiVersion: apps/v1\nkind: Deployment\nmetadata: &m {name: a}\n" +
			"spec:\n  replicas: x\n  template: {metadata: {<<: *m}}\n---\n",
		`{"apiVersion": "v1", "kind": "PodList", "items": [{"metadata": {"name": "a\ud83d\ude00"}, ` +
			`"spec": {"containers": [{"ports": 1.5e3}]}}]} []`,
		"apiVersion: v1\nitems:\n- apiVersion: v1\n  kind: ConfigMap\n  metadata: {name: a}\n" +
			"  data: {a: !!binary YQ==, 1: |\n    text\n}\nkind: List\n",
		"\xff\xfek\x00i\x00n\x00d\x00:\x00",
	} {
		f.Add([]byte(seed))
	}
}

func FuzzManifestErrorsNameTheFile(f *testing.F) {
	addSeeds(f)
	f.Fuzz(func(t *testing.T, data []byte) {
		objects, err := Parse("file", bytes.NewReader(data))
		for _, object := range objects {
			err = errors.Join(err, object.Check(), object.PrepareForApply(true, "default", true))
			nameErr, _ := errors.AsType[*Error](object.FieldError("metadata.name", io.EOF))
			if nameErr.Line < 1 || object.GetKind() == "" {
				t.Errorf("%s is at line %d", object, nameErr.Line)
			}
		}
		located, ok := errors.AsType[*Error](err)
		if err != nil && (!ok || located.File != "file") {
			t.Errorf("the error names no file: %v", err)
		}
	})
}

func FuzzStreamYieldsOnlyJSON(f *testing.F) {
	addSeeds(f)
	f.Fuzz(func(t *testing.T, data []byte) {
		_ = Stream("file", bytes.NewReader(data), func(_ schema.GroupVersionKind, item []byte) func() error {
			if !json.Valid(item) {
				t.Errorf("%q is not JSON", item)
			}
			return func() error { return nil }
		})
	})
}
