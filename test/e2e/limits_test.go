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

// endless repeats a text for ever.
type endless struct {
	text []byte
	at   int
}

func (e *endless) Read(buffer []byte) (int, error) {
	n := copy(buffer, e.text[e.at:])
	e.at = (e.at + n) % len(e.text)
	return n, nil
}

func forEver(start, text string) io.Reader {
	return io.MultiReader(strings.NewReader(start), &endless{text: bytes.Repeat([]byte(text), 1+1<<16/len(text))})
}

func TestEveryLimitHoldsUnderAMemoryCap(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux enforces the cap")
	}
	const head, manifests, snapshot = "apiVersion: example.com/v1\nkind: Thing\nmetadata: {name: a}\n", "--nodes 1 -f -", "--lose-zone z --snapshot -"
	text, shell := strings.NewReader, harness.NewShell(t)
	bomb := head + "a0: &a0 [x, x, x, x, x, x, x, x]\n"
	for i := range 20 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 8))
	}
	var nearlyFull strings.Builder
	for i := 0; nearlyFull.Len() < 63<<20; i++ {
		fmt.Fprintf(&nearlyFull, "---\n{apiVersion: example.com/v1, kind: Thing, metadata: {name: t%d}, spec: [%s]}\n", i, strings.Repeat("{name: something, value: of a usual length}, ", 100))
	}
	sparse := shell.Write("sparse.json", "")
	if err := os.Truncate(sparse, 4<<30+1); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		name, args string
		input      io.Reader
		want       string
	}{
		{"a manifest just within the limit", manifests, text(nearlyFull.String()), ""},
		{"an endless manifest", manifests, forEver(head, "# more\n"), "over the limit of 64 MiB"},
		{"a large object", manifests, text(head + "text: " + strings.Repeat("x", 4<<20)), "over the limit of 3 MiB"},
		{"dense YAML", manifests, text(head + "list: [" + strings.Repeat("1,", 30<<20) + "]"), "an object may have 3 MiB"},
		{"dense JSON", manifests, text(`{"list": [` + strings.Repeat("1,", 30<<20) + "1]}"), "an object may have 3 MiB"},
		{"a dense YAML map", manifests, text(head + strings.Repeat("a: 1\n", 12<<20)), "an object may have 3 MiB"},
		{"a dense JSON map", manifests, text(`{` + strings.Repeat(`"a":1,`, 10<<20) + `"a":1}`), "an object may have 3 MiB"},
		{"deep YAML", manifests, text(head + "list: " + strings.Repeat("[", 1<<20)), "more than 200 deep"},
		{"deep JSON", manifests, text(strings.Repeat(`{"a":`, 1<<20)), "more than 200 deep"},
		{"runaway aliases", manifests, text(bomb), "over the limit of 3 MiB"},
		{"too many steps", manifests, text(stepped("Deployment", "web", "", `muster.dev/steps: "`+strings.Repeat("1,", 101)+`"`, "v1")), "more than 100 steps"},
		{"too many replicas", manifests, text(deployment("web", "replicas: 2000000000")), "2,000,000 pods"},
		{"a large snapshot", "--lose-zone z --snapshot " + sparse, text(""), "over the limit of 4 GiB"},
		{"an endless object in a snapshot", snapshot, forEver(`{"items": [{"list": [`, "1,"), "over the limit of 3 MiB"},
		{"dense YAML in a snapshot", snapshot, text(head + "list: [" + strings.Repeat("1,", 11<<20) + "]"), "3 MiB"},
		{"a deep snapshot", snapshot, forEver("", `{"a":`), "more than 200 deep"},
		{"runaway aliases in a snapshot", snapshot, text(bomb), "over the limit of 3 MiB"},
	} {
		command := shell.Command(t.Context(), "/bin/sh", "-c", "ulimit -d 2097152 && exec "+harness.Program(t, "muster")+" plan --under muster "+c.args)
		command.Stdin = c.input
		if output, _ := command.CombinedOutput(); !strings.Contains(string(output), c.want) || (command.ProcessState.ExitCode() == 0) != (c.want == "") || command.ProcessState.ExitCode() == 2 {
			t.Errorf("%s: %s, want %q:\n%.500s", c.name, command.ProcessState, c.want, output)
		}
	}
}
