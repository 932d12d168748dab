package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Root returns the absolute form of a path that is relative to the repository's root.
func Root(path ...string) string { return filepath.Join(append([]string{root}, path...)...) }

// Tests run in their package's folder, and every package that uses the harness is two levels below the root.
var root, _ = filepath.Abs("../..")

// ProgramPath returns the path of a program in bin/, and fails the test if it has not been built.
func ProgramPath(t testing.TB, name string) string {
	t.Helper()
	path := Root("bin", name)
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("%v; \"make stock\" builds all that the tests run", err)
	}
	return path
}

// CorpusPath returns the path of a set of third-party manifests. It skips the test if MUSTER_CORPUS is not
// set.
func CorpusPath(t testing.TB, name string) string {
	t.Helper()
	folder := os.Getenv("MUSTER_CORPUS")
	if folder == "" {
		t.Skip("MUSTER_CORPUS is not set")
	}
	return filepath.Join(folder, name)
}

// OlderReleases returns the folders that hold the programs of older Kubernetes releases. It skips the test if
// MUSTER_KUBERNETES is not set.
func OlderReleases(t testing.TB) []string {
	t.Helper()
	folders := filepath.SplitList(os.Getenv("MUSTER_KUBERNETES"))
	if len(folders) == 0 {
		t.Skip("MUSTER_KUBERNETES is not set")
	}
	return folders
}

// LookPathOrSkip returns the path of a program on PATH, and skips the test if there is none.
func LookPathOrSkip(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		t.Skipf("%s is not on PATH", name)
	}
	return path
}
