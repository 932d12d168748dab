package e2e

import (
	"strings"
	"testing"

	"github.com/muster-k8s/muster/test/harness"
)

func TestUpOnAnEtcdClusterThatLosesAMember(t *testing.T) {
	t.Parallel()
	etcdctl, shell := harness.Installed(t, "etcdctl"), harness.NewShell(t)
	members, urls := shell.StartEtcd(3)
	servers := "--etcd-servers=" + strings.Join(urls, ",")
	harness.Eventually(t, func() error { return shell.Try("", etcdctl, "--endpoints", urls[0], "endpoint", "health").Err() })
	c := harness.Up(t, servers)
	c.Run(deployment("web", "replicas: 3"), "muster", "apply", "-f", "-")

	_ = members[0].Process.Kill()
	// A write that was on its way to that member fails.
	harness.Eventually(t, func() error { return c.Try("", "kubectl", "set", "image", "deploy/web", "app=nginx:2").Err() })
	c.Expect("pods", imagePath, times(3, "nginx:2")...)
	pods := c.Get("pods", uidPath)
	c.Muster("down", "--dir", c.Dir)
	c.Up()
	c.Expect("pods", uidPath, pods...)

	neighbour := harness.Up(t, "--bare", servers)
	neighbour.Expect("pods", uidPath)
	removal := c.Try("", "muster", "down", "--purge", "--dir", c.Dir).Stderr
	_, own, _ := strings.Cut(strings.TrimSpace(removal), "/muster/")
	prefix := "/muster/" + own
	requireText(t, shell.Run("", etcdctl, "--endpoints", urls[1], "get", "--prefix", "--keys-only", prefix), prefix+"deployments/default/web")
	requireText(t, requireStatus(t, c, 1, "", "muster up --detach --dir "+c.Dir+" --etcd-servers="+urls[0]), "no member of etcd answers")
}
