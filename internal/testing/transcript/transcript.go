// Package transcript runs tests that read like the rollouts that they check.
//
// A file holds blocks, which share one simulated cluster. A block is some commands,
// a line "----", and their output up to the next empty line. Lines that start with
// "#" are comments. Running the tests with -rewrite records the output.
// docs/testing.md lists the commands.
package transcript

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var rewrite = flag.Bool("rewrite", false, "record the output of transcripts instead of checking it")

const separator = "----"

// RunAll runs each .txt file of a folder as a subtest.
func RunAll(t *testing.T, folder string) {
	t.Helper()
	for _, path := range Files(t, folder) {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) {
			t.Parallel()
			RunFile(t, path, nil)
		})
	}
}

// Files lists the transcripts of a folder, of which there must be some.
func Files(t *testing.T, folder string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(folder, "*.txt"))
	if err != nil || len(paths) == 0 {
		t.Fatalf("no transcripts in %s: %v", folder, err)
	}
	return paths
}

// RunFile runs one transcript. With a mirror, it makes each change there too, and
// has it reach the same state as the simulation whenever that settles.
func RunFile(t *testing.T, path string, mirror LiveCluster) {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	session := NewSession(1)
	session.live = mirror
	var recorded []string
	for block := range strings.SplitSeq(strings.TrimRight(string(data), "\n"), "\n\n") {
		commands, want, checked := strings.Cut(block+"\n", separator+"\n")
		got, err := session.Run(commands)
		if err != nil {
			t.Fatalf("%s: %v", path, err)
		}
		if checked || got != "" {
			commands += separator + "\n" + got
		}
		recorded = append(recorded, commands)
		if got != want && !*rewrite {
			t.Errorf("%s: after\n%s\n(-want +got)\n%s", path, block, cmp.Diff(strings.Split(want, "\n"), strings.Split(got, "\n")))
		}
	}
	if *rewrite && mirror == nil {
		if err := os.WriteFile(path, []byte(strings.Join(recorded, "\n")), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

// Commands returns the commands of a transcript, one to a line, without their recorded output.
func Commands(t *testing.T, path string) []string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	var lines []string
	for block := range strings.SplitSeq(string(data), "\n\n") {
		commands, _, _ := strings.Cut(block, "\n"+separator)
		lines = append(lines, strings.Split(commands, "\n")...)
	}
	return lines
}
