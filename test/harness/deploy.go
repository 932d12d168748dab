package harness

import (
	"strings"
)

// ownerPermissions is an admission plugin that demands extra permissions of whoever sets an owner reference. OpenShift
// has it on, and so does every cluster on which a test runs a base in deploy/.
const ownerPermissions = "OwnerReferencesPermissionEnforcement"

// Deploy applies a Kustomize base in deploy/ as a user would. It returns the path of a kubeconfig with the
// permissions of that base's static pod.
func (c *Cluster) Deploy(base string) string {
	c.T.Helper()
	c.Kubectl("apply -k " + Root("deploy", base))
	shell := *c.Shell
	shell.Env = append([]string{"PATH=" + Root("bin") + ":/usr/bin:/bin"}, c.Env...)
	return c.WriteFile(base+".kubeconfig", shell.Run("", Root("deploy", "kubeconfig.sh")))
}

// StartMuster starts "muster run" with only the RBAC rules of deploy/all, so a missing rule fails the test.
func (c *Cluster) StartMuster(controllers string, args ...string) *RunningProgram {
	c.T.Helper()
	if c.deployedKubeconfig == "" {
		c.deployedKubeconfig = c.Deploy("all")
	}
	return c.Start("muster", append([]string{"run", "--kubeconfig", c.deployedKubeconfig, "--controllers", controllers}, args...)...)
}

// StartKubelets starts the kubelet of the simulated nodes. It runs as the administrator, because deploy/
// grants no permissions for it.
func (c *Cluster) StartKubelets(args ...string) *RunningProgram {
	c.T.Helper()
	return c.Start("muster", append(strings.Fields("run --controllers simnodes --kubeconfig "+c.Kubeconfig()), args...)...)
}
