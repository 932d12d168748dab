package node

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"
)

// Busybox is the path of the static program that Debian's busybox-static installs.
const Busybox = "/bin/busybox"

// Image is a container image that is made from files of the host, because the sandbox has no network to pull
// one from.
type Image struct {
	// Names are the references by which pods ask for the image, each with its tag.
	Names []string
	// Files maps each path in the image, without its leading slash, to a file of the host. Programs must be static.
	Files map[string]string
	// Config is the "config" object of an OCI image configuration, in JSON.
	Config string
}

// busyboxImage is on every machine, which uses it for pod sandboxes.
var busyboxImage = Image{
	Names:  []string{"busybox:local"},
	Files:  map[string]string{"busybox": Busybox},
	Config: `{"Cmd": ["/busybox", "sleep", "1d"]}`,
}

// archive returns the image in the format of "docker save".
func (i Image) archive(t testing.TB) string {
	contents := map[string]string{}
	for path, source := range i.Files {
		contents[path] = readFile(t, source)
	}
	layer := tarOf(t, contents)
	return tarOf(t, map[string]string{
		"layer.tar":     layer,
		"manifest.json": `[{"Config": "config.json", "Layers": ["layer.tar"], "RepoTags": ["` + strings.Join(i.Names, `", "`) + `"]}]`,
		"config.json": fmt.Sprintf(`{"os": "linux", "architecture": %q, "config": %s, `+
			`"rootfs": {"type": "layers", "diff_ids": ["sha256:%x"]}}`,
			runtime.GOARCH, i.Config, sha256.Sum256([]byte(layer))),
	})
}

func readFile(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func tarOf(t testing.TB, files map[string]string) string {
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	for name, content := range files {
		if err := writer.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(content))}); err != nil {
			t.Fatal(err)
		}
		_, _ = writer.Write([]byte(content))
	}
	if err := writer.Close(); err != nil {
		t.Fatal(err)
	}
	return archive.String()
}
