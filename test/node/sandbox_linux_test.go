// Package node tests Muster with real containers, under a stock kubelet and kube-proxy. TestMain moves the
// tests into a sandbox, and TestRealContainers is the place to start reading.
package node

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"testing"
)

const (
	insideSandboxVariable = "MUSTER_TEST_SANDBOX"
	nodeAddress           = "192.0.2.1"
)

// sandboxScript prepares new network, mount and PID namespaces, and then runs its arguments in them. No
// route, firewall rule, file or setting of the host is changed, and no process outlives the test.
const sandboxScript = `set -eu
ip link set lo up
ip link add node type veth peer name void
ip address add ` + nodeAddress + `/24 dev node
ip link set node up
ip link set void up
ip route add default dev node
echo 1 >/proc/sys/net/ipv4/ip_forward
for folder in /run /var/log /var/lib; do mount -t tmpfs -o size=4g tmpfs $folder; done
mkdir /run/etc /run/etc.work /run/tmp
mount -t overlay -o lowerdir=/etc,upperdir=/run/etc,workdir=/run/etc.work overlay /etc
for setting in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops \
	kernel/keys/root_maxkeys kernel/keys/root_maxbytes; do
	cat /proc/sys/$setting >/run/${setting##*/}
	mount --bind /run/${setting##*/} /proc/sys/$setting
done
TMPDIR=/run/tmp "$@"
`

// TestMain runs this test binary again inside the sandbox, where it runs the tests.
func TestMain(m *testing.M) {
	if os.Getenv(insideSandboxVariable) != "" {
		m.Run()
		return
	}
	if os.Geteuid() != 0 {
		fmt.Fprintln(os.Stderr, "These tests need root.")
		os.Exit(1)
	}
	args := []string{"--net", "--mount", "--pid", "--uts", "--fork", "--kill-child", "--mount-proc"}
	args = append(args, "sh", "-c", sandboxScript, "sandbox")
	args = append(args, os.Args...)
	command := exec.Command("unshare", args...) //nolint:noctx // The inner test binary enforces the timeout.
	command.Env = append(os.Environ(), insideSandboxVariable+"=1")
	command.Stdout = os.Stdout
	command.Stderr = os.Stderr
	if err := command.Run(); err != nil {
		if _, exited := errors.AsType[*exec.ExitError](err); !exited {
			fmt.Fprintln(os.Stderr, err)
		}
		os.Exit(1)
	}
}
