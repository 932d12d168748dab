package conformance

import (
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/muster-k8s/muster/test/harness"
	"github.com/muster-k8s/muster/test/node"
)

// standInImages returns local images under the names that the tests ask for. docs/testing.md says how they
// differ from the published ones.
func standInImages(t *testing.T, shell *harness.Shell) []node.Image {
	references := strings.Fields(shell.Run("", built(t, "suite.test"), "-list-images"))
	named := func(names ...string) []string {
		return slices.DeleteFunc(slices.Clone(references), func(reference string) bool {
			name, _, _ := strings.Cut(path.Base(reference), ":")
			return !slices.Contains(names, name)
		})
	}
	agnhost := node.Image{
		Names: named("agnhost"),
		// The StatefulSet tests make a pod unready by moving localhost.crt, which its probe requests, to /tmp.
		Files: map[string]string{
			"agnhost":       built(t, "agnhost"),
			"localhost.crt": built(t, "localhost.crt"),
			"bin/sh":        node.Busybox,
			"bin/mv":        node.Busybox,
			"tmp/.keep":     os.DevNull,
		},
		Config: `{"Entrypoint": ["/agnhost"], "Cmd": ["pause"], "Env": ["PATH=/bin"]}`,
	}
	pause := node.Image{
		// The only test that uses nginx needs it to keep running, and sends it no request.
		Names:  named("pause", "nginx"),
		Files:  map[string]string{"pause": built(t, "pause")},
		Config: `{"Entrypoint": ["/pause"], "User": "65535:65535"}`,
	}
	return []node.Image{agnhost, pause}
}
