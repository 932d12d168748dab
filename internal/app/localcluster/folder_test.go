package localcluster

import (
	"os"
	"strings"
	"testing"
)

func TestPrepareRefusesAFolderWhoseContentsWouldBeAtRisk(t *testing.T) {
	for _, test := range []struct {
		file, content string
		mode          os.FileMode
		want          string
	}{
		{"notes.txt", "", 0o755, ""},
		{"cluster.json", `{"formatVersion": 1, "furnished": true}`, 0o700, ""},
		{"kubeconfig", "", 0o700, `has a "kubeconfig" of its own`},
		{"notes.txt", "", 0o777, "anyone can write to"},
		{"cluster.json", `{"formatVersion": 2}`, 0o700, "made by a newer Muster"},
		{"cluster.json", `{"name": "something else"}`, 0o700, "was not written by Muster"},
	} {
		folder := Folder(t.TempDir())
		if err := os.WriteFile(folder.path(test.file), []byte(test.content), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := os.Chmod(string(folder), test.mode); err != nil {
			t.Fatal(err)
		}
		err := folder.prepare()
		wantErr := test.want != ""
		if (err != nil) != wantErr || wantErr && !strings.Contains(err.Error(), test.want) {
			t.Errorf("with %s: got %v, want %q", test.file, err, test.want)
		}
		if wantErr {
			// A purge must not touch a folder that was refused.
			_, _ = Down(t.Context(), folder, true)
		}
		if kept, err := os.ReadFile(folder.path(test.file)); err != nil || string(kept) != test.content {
			t.Errorf("%s became %q, %v", test.file, kept, err)
		}
	}
}
