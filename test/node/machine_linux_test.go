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
	nodeName         = "metal"
	containerdSocket = "/run/containerd/containerd.sock"
	staticPodDir     = "/run/manifests"
)

// containerdConfig uses a local image for pod sandboxes, because the test has no network to pull one from.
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

// cniConfig is a format that takes the node's podCIDR.
const cniConfig = `{"cniVersion": "1.0.0", "name": "pods", "plugins": [
  {"type": "bridge", "bridge": "pods", "isDefaultGateway": true, "ipam": {"type": "host-local", "subnet": %q}}]}`

// kubeletOverrides keep the kubelet from managing the host that it shares.
const kubeletOverrides = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
staticPodPath: ` + staticPodDir + `
volumePluginDir: /run/volume-plugins
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
oomScoreAdj: 0
resolvConf: ""
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 1Mi}
`

// proxyOverrides keep kube-proxy from changing its OOM score and the host's conntrack settings.
const proxyOverrides = "oomScoreAdj: 0\nconntrack: {maxPerCore: 0, tcpEstablishedTimeout: 0s, tcpCloseWaitTimeout: 0s}\n"

func readFile(t *testing.T, path string) string {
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

// loadImage imports the image name:local into containerd. The image holds one static program, at /name.
func loadImage(t *testing.T, cluster *harness.Cluster, name, program, config string) {
	layer := tarOf(t, map[string]string{name: readFile(t, program)})
	image := tarOf(t, map[string]string{
		"layer.tar":     layer,
		"manifest.json": `[{"Config": "config.json", "Layers": ["layer.tar"], "RepoTags": ["` + name + `:local"]}]`,
		"config.json": fmt.Sprintf(`{"os": "linux", "architecture": %q, "config": %s, `+
			`"rootfs": {"type": "layers", "diff_ids": ["sha256:%x"]}}`,
			runtime.GOARCH, config, sha256.Sum256([]byte(layer))),
	})
	harness.Eventually(t, func() error {
		return cluster.Try(image, "/usr/bin/ctr", "--address", containerdSocket, "-n", "k8s.io", "images", "import", "-").Err()
	})
}

// joinNode makes the sandbox a node of the cluster. It starts containerd, and then the kubelet and kube-proxy
// of the given release, with the commands that "muster node join" prints.
func joinNode(t *testing.T, cluster *harness.Cluster, release string) {
	cluster.Env = append(cluster.Env, "PATH=/usr/sbin:/usr/bin:/sbin:/bin")
	cluster.WriteFile("/run/cni-config/README", "")
	cluster.Start("/usr/bin/containerd", "--config", cluster.WriteFile("containerd.toml", containerdConfig))
	// Cleanups run in reverse order, so this one runs after the kubelet has stopped and before containerd does.
	// Containers that only died with the sandbox would leave their cgroups on the host.
	t.Cleanup(func() {
		cluster.Try("", "/bin/sh", "-c", "ctr -n k8s.io tasks list -q | xargs -rn1 ctr -n k8s.io tasks delete -f; "+
			"rmdir /sys/fs/cgroup/k8s.io /sys/fs/cgroup/*/k8s.io")
	})
	loadImage(t, cluster, "busybox", "/bin/busybox", `{"Cmd": ["/busybox", "sleep", "1d"]}`)
	// This image is the same as the one that deploy/Dockerfile builds.
	loadImage(t, cluster, "muster", harness.ProgramPath(t, "muster-static"), `{"Entrypoint": ["/muster"], "User": "65532:65532"}`)

	machine := *cluster.Shell
	machine.Home = filepath.Join(cluster.Home, nodeName)
	kubelet, proxy, _ := strings.Cut(cluster.Muster("node", "join", nodeName, "--dir", cluster.Dir), "\n")
	machine.WriteFile("overrides/sandbox.conf", kubeletOverrides)
	machine.WriteFile(staticPodDir+"/.keep", "")
	machine.WriteFile("kube-proxy.yaml", readFile(t, filepath.Join(machine.Home, "kube-proxy.yaml"))+proxyOverrides)
	start := func(line string) {
		words := strings.Fields(line)
		machine.Start(filepath.Join(release, words[0]), words[1:]...)
	}
	start(kubelet + " --config-dir overrides --node-ip " + nodeAddress)
	cluster.Kubectl("wait --for=create node/" + nodeName + " --timeout=60s")
	cluster.Kubectl("wait --for=jsonpath={.spec.podCIDR} node/" + nodeName)
	cluster.WriteFile("/run/cni-config/pods.conflist", fmt.Sprintf(cniConfig, cluster.Get("nodes", "{.spec.podCIDR}")[0]))
	start(proxy)
}
