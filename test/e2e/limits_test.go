package e2e

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/muster-k8s/muster/test/harness"
)

// repeatingReader returns the same chunk again and again, and never reaches EOF.
type repeatingReader struct {
	chunk  []byte
	offset int
}

func (r *repeatingReader) Read(buffer []byte) (int, error) {
	n := copy(buffer, r.chunk[r.offset:])
	r.offset = (r.offset + n) % len(r.chunk)
	return n, nil
}

// endlessInput returns a reader of prefix followed by endless copies of repeated.
func endlessInput(prefix, repeated string) io.Reader {
	return io.MultiReader(strings.NewReader(prefix), &repeatingReader{chunk: bytes.Repeat([]byte(repeated), 1+1<<16/len(repeated))})
}

// Each oversized input must be refused with a message that names its limit, within 2 GiB of memory.
func TestEveryLimitHoldsUnderAMemoryCap(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux enforces the cap")
	}
	const (
		head       = "apiVersion: example.com/v1\nkind: Thing\nmetadata: {name: a}\n"
		asManifest = "--nodes 1 -f -"
		asSnapshot = "--lose-zone z --snapshot -"
	)
	from := strings.NewReader
	shell := harness.NewShell(t)
	aliasBomb := head + "a0: &a0 [x, x, x, x, x, x, x, x]\n"
	for i := range 20 {
		aliasBomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 8))
	}
	var nearlyFull strings.Builder
	for i := 0; nearlyFull.Len() < 63<<20; i++ {
		fmt.Fprintf(&nearlyFull, "---\n{apiVersion: example.com/v1, kind: Thing, metadata: {name: t%d}, spec: [%s]}\n", i,
			strings.Repeat("{name: something, value: of a usual length}, ", 100))
	}
	tooManySteps := annotatedWorkload("Deployment", "web", "", `muster.dev/steps: "`+strings.Repeat("1,", 101)+`"`, "v1")
	sparse := shell.WriteFile("sparse.json", "")
	if err := os.Truncate(sparse, 4<<30+1); err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct {
		name, args string
		input      io.Reader
		want       string
	}{
		{"a manifest just within the limit", asManifest, from(nearlyFull.String()), ""},
		{"an endless manifest", asManifest, endlessInput(head, "# more\n"), "over the limit of 64 MiB"},
		{"a large object", asManifest, from(head + "text: " + strings.Repeat("x", 4<<20)), "over the limit of 3 MiB"},
		{"dense YAML", asManifest, from(head + "list: [" + strings.Repeat("1,", 30<<20) + "]"), "an object may have 3 MiB"},
		{"dense JSON", asManifest, from(`{"list": [` + strings.Repeat("1,", 30<<20) + "1]}"), "an object may have 3 MiB"},
		{"a dense YAML map", asManifest, from(head + strings.Repeat("a: 1\n", 12<<20)), "an object may have 3 MiB"},
		{"a dense JSON map", asManifest, from(`{` + strings.Repeat(`"a":1,`, 10<<20) + `"a":1}`), "an object may have 3 MiB"},
		{"deep YAML", asManifest, from(head + "list: " + strings.Repeat("[", 1<<20)), "more than 200 deep"},
		{"deep JSON", asManifest, from(strings.Repeat(`{"a":`, 1<<20)), "more than 200 deep"},
		{"runaway aliases", asManifest, from(aliasBomb), "over the limit of 3 MiB"},
		{"too many steps", asManifest, from(tooManySteps), "more than 100 steps"},
		{"too many replicas", asManifest, from(deployment("web", "replicas: 2000000000")), "2,000,000 pods"},
		{"a large snapshot", "--lose-zone z --snapshot " + sparse, from(""), "over the limit of 4 GiB"},
		{"an endless object in a snapshot", asSnapshot, endlessInput(`{"items": [{"list": [`, "1,"), "over the limit of 3 MiB"},
		{"dense YAML in a snapshot", asSnapshot, from(head + "list: [" + strings.Repeat("1,", 11<<20) + "]"), "3 MiB"},
		{"endless items without a kind", asSnapshot, endlessInput(`{"items": [`, "{},"), "over 512 MiB of items have no kind"},
		{"a deep snapshot", asSnapshot, endlessInput("", `{"a":`), "more than 200 deep"},
		{"runaway aliases in a snapshot", asSnapshot, from(aliasBomb), "over the limit of 3 MiB"},
	} {
		script := "ulimit -d 2097152 && exec " + harness.ProgramPath(t, "muster") + " plan --under muster " + test.args
		command := shell.Command(t.Context(), "/bin/sh", "-c", script)
		command.Stdin = test.input
		output, _ := command.CombinedOutput()
		exitCode := command.ProcessState.ExitCode()
		wantSuccess := test.want == ""
		crashed := exitCode == 2 // The Go runtime exits with 2 when it runs out of memory.
		if !strings.Contains(string(output), test.want) || (exitCode == 0) != wantSuccess || crashed {
			t.Errorf("%s: %s, want %q:\n%.500s", test.name, command.ProcessState, test.want, output)
		}
	}
}
