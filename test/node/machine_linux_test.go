package node

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/muster-k8s/muster/test/harness"
)

const (
	nodeName   = "metal"
	socket     = "/run/containerd/containerd.sock"
	staticPods = "/run/manifests"
)

const containerdConfig = `version = 2
[plugins."io.containerd.internal.v1.opt"]
  path = "/run/opt"
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "docker.io/library/busybox:local"
  restrict_oom_score_adj = true
  disable_apparmor = true
[plugins."io.containerd.grpc.v1.cri".cni]
  bin_dir = "/usr/lib/cni"
  conf_dir = "/run/cni-config"
`

const cniConfig = `{"cniVersion": "1.0.0", "name": "pods", "plugins": [
  {"type": "bridge", "bridge": "pods", "isDefaultGateway": true, "ipam": {"type": "host-local", "subnet": %q}}]}`

// kubeletOverrides keep the kubelet from managing the host that it shares.
const kubeletOverrides = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
staticPodPath: ` + staticPods + `
volumePluginDir: /run/volume-plugins
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
oomScoreAdj: 0
resolvConf: ""
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 1Mi}
`

const proxyOverrides = "oomScoreAdj: 0\nconntrack: {maxPerCore: 0, tcpEstablishedTimeout: 0s, tcpCloseWaitTimeout: 0s}\n"

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func tarOf(t *testing.T, files map[string]string) string {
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

// loadImage gives containerd an image of one static program, at the root.
func loadImage(t *testing.T, c *harness.Cluster, name, program, config string) {
	layer := tarOf(t, map[string]string{name: read(t, program)})
	image := tarOf(t, map[string]string{
		"layer.tar":     layer,
		"manifest.json": `[{"Config": "config.json", "Layers": ["layer.tar"], "RepoTags": ["` + name + `:local"]}]`,
		"config.json": fmt.Sprintf(`{"os": "linux", "architecture": %q, "config": %s, "rootfs": {"type": "layers", "diff_ids": ["sha256:%x"]}}`,
			runtime.GOARCH, config, sha256.Sum256([]byte(layer))),
	})
	harness.Eventually(t, func() error {
		return c.Try(image, "/usr/bin/ctr", "--address", socket, "-n", "k8s.io", "images", "import", "-").Err()
	})
}

// join makes this sandbox a node, with the commands that "muster node join" prints.
func join(t *testing.T, c *harness.Cluster, release string) {
	c.Env = append(c.Env, "PATH=/usr/sbin:/usr/bin:/sbin:/bin")
	c.Write("/run/cni-config/README", "")
	c.Start("/usr/bin/containerd", "--config", c.Write("containerd.toml", containerdConfig))
	// Once the kubelet has stopped. Containers that died with the sandbox would leave their cgroups on the host.
	t.Cleanup(func() {
		c.Try("", "/bin/sh", "-c", "ctr -n k8s.io tasks list -q | xargs -rn1 ctr -n k8s.io tasks delete -f; rmdir /sys/fs/cgroup/k8s.io /sys/fs/cgroup/*/k8s.io")
	})
	loadImage(t, c, "busybox", "/bin/busybox", `{"Cmd": ["/busybox", "sleep", "1d"]}`)
	// The same as deploy/Dockerfile makes.
	loadImage(t, c, "muster", harness.Program(t, "muster-static"), `{"Entrypoint": ["/muster"], "User": "65532:65532"}`)

	machine := *c.Shell
	machine.Home = filepath.Join(c.Home, nodeName)
	kubelet, proxy, _ := strings.Cut(c.Muster("node", "join", nodeName, "--dir", c.Dir), "\n")
	machine.Write("overrides/sandbox.conf", kubeletOverrides)
	machine.Write(staticPods+"/.keep", "")
	machine.Write("kube-proxy.yaml", read(t, filepath.Join(machine.Home, "kube-proxy.yaml"))+proxyOverrides)
	start := func(line string) {
		words := strings.Fields(line)
		machine.Start(filepath.Join(release, words[0]), words[1:]...)
	}
	start(kubelet + " --config-dir overrides --node-ip " + nodeAddress)
	c.Kubectl("wait --for=create node/" + nodeName + " --timeout=60s")
	c.Kubectl("wait --for=jsonpath={.spec.podCIDR} node/" + nodeName)
	c.Write("/run/cni-config/pods.conflist", fmt.Sprintf(cniConfig, c.Get("nodes", "{.spec.podCIDR}")[0]))
	start(proxy)
}
