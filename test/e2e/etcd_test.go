package e2e

import (
	"strings"
	"testing"

	"github.com/muster-k8s/muster/test/harness"
)

func TestClusterSurvivesTheLossOfAnEtcdMember(t *testing.T) {
	t.Parallel()
	etcdctl := harness.LookPathOrSkip(t, "etcdctl")
	shell := harness.NewShell(t)
	members, urls := shell.StartEtcd(3)
	servers := "--etcd-servers=" + strings.Join(urls, ",")
	harness.Eventually(t, func() error { return shell.Try("", etcdctl, "--endpoints", urls[0], "endpoint", "health").Err() })
	cluster := harness.Up(t, servers)
	cluster.Run(deployment("web", "replicas: 3"), "muster", "apply", "-f", "-")

	_ = members[0].Process.Kill()
	// A write that was sent to the killed member fails, so it is retried.
	harness.Eventually(t, func() error { return cluster.Try("", "kubectl", "set", "image", "deploy/web", "app=nginx:2").Err() })
	cluster.Expect("pods", imagePath, repeat(3, "nginx:2")...)
	pods := cluster.Get("pods", uidPath)
	cluster.Muster("down", "--dir", cluster.Dir)
	cluster.Up()
	cluster.Expect("pods", uidPath, pods...)

	// Each cluster has its own key prefix, so a second cluster on the same etcd sees none of these pods.
	neighbour := harness.Up(t, "--bare", servers)
	neighbour.Expect("pods", uidPath)
	// A purge leaves the keys in an external etcd, and prints their prefix.
	purgeOutput := cluster.Try("", "muster", "down", "--purge", "--dir", cluster.Dir).Stderr
	_, clusterKey, _ := strings.Cut(strings.TrimSpace(purgeOutput), "/muster/")
	prefix := "/muster/" + clusterKey
	requireContains(t, shell.Run("", etcdctl, "--endpoints", urls[1], "get", "--prefix", "--keys-only", prefix),
		prefix+"deployments/default/web")
	requireContains(t, requireExitCode(t, cluster, 1, "", "muster up --detach --dir "+cluster.Dir+" --etcd-servers="+urls[0]),
		"no member of etcd answers")
}
