// Package node runs real containers under stock kubelets, for its own tests and for those in ../conformance.
// RunInSandbox moves a package's tests into a sandbox, and Join adds a machine to the cluster there.
// TestRealContainers is the place to start reading.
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
	// The sandbox and its machines share a bridge, on which their addresses start with subnet.
	subnet         = "192.0.2."
	sandboxAddress = subnet + "1"
)

// sandboxScript prepares new network, mount and PID namespaces, and then runs its arguments in them. No
// route, firewall rule, file or setting of the host is changed, and no process outlives the test. The bridge
// has no link to the host, so no packet leaves, and with no name server an image pull fails at once.
const sandboxScript = `set -eu
ip link set lo up
ip link add machines address 02:00:00:00:00:01 up type bridge
ip address add ` + sandboxAddress + `/24 dev machines
ip route add default dev machines
echo 1 >/proc/sys/net/ipv4/ip_forward
for folder in /run /var/log /var/lib; do mount -t tmpfs -o size=4g tmpfs $folder; done
mkdir /run/etc /run/etc.work /run/tmp
mount -t overlay -o lowerdir=/etc,upperdir=/run/etc,workdir=/run/etc.work overlay /etc
rm -f /etc/resolv.conf
touch /etc/resolv.conf
for setting in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops \
	kernel/keys/root_maxkeys kernel/keys/root_maxbytes; do
	cat /proc/sys/$setting >/run/${setting##*/}
	mount --bind /run/${setting##*/} /proc/sys/$setting
done
TMPDIR=/run/tmp "$@"
`

func insideSandbox() bool { return os.Getenv(insideSandboxVariable) != "" }

// checkHost names what the host lacks, which would otherwise show only as a node that never becomes ready.
func checkHost() error {
	if os.Geteuid() != 0 {
		return errors.New("these tests need root")
	}
	programs := []string{"/usr/bin/containerd", "/usr/sbin/runc", "/usr/lib/cni/bridge", "/usr/sbin/iptables", ip, Busybox}
	for _, program := range programs {
		if _, err := os.Stat(program); err != nil {
			return fmt.Errorf("%w; docs/testing.md lists the packages that these tests need", err)
		}
	}
	return nil
}

// RunInSandbox is the body of a TestMain. It runs the test binary again inside the sandbox, where it runs the
// tests.
func RunInSandbox(m *testing.M) {
	if insideSandbox() {
		m.Run()
		return
	}
	if err := checkHost(); err != nil {
		fmt.Fprintln(os.Stderr, err)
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
