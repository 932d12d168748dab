package harness

import (
	"strings"
)

// Deploy applies a base of deploy/ as a user would, and returns the path of the kubeconfig for its static pod.
func (c *Cluster) Deploy(base string) string {
	c.T.Helper()
	c.Kubectl("apply -k " + Root("deploy", base))
	shell := *c.Shell
	shell.Env = append([]string{"PATH=" + Root("bin") + ":/usr/bin:/bin"}, c.Env...)
	return c.WriteFile(base+".kubeconfig", shell.Run("", Root("deploy", "kubeconfig.sh")))
}

// StartMuster runs "muster run" under the rights of deploy/all.
func (c *Cluster) StartMuster(controllers string, args ...string) *RunningProgram {
	c.T.Helper()
	if c.deployedKubeconfig == "" {
		c.deployedKubeconfig = c.Deploy("all")
	}
	return c.Start("muster", append([]string{"run", "--kubeconfig", c.deployedKubeconfig, "--controllers", controllers}, args...)...)
}

// StartKubelets plays kubelet for the simulated nodes, which deploy/ has no rights for.
func (c *Cluster) StartKubelets(args ...string) *RunningProgram {
	c.T.Helper()
	return c.Start("muster", append(strings.Fields("run --controllers simnodes --kubeconfig "+c.Kubeconfig()), args...)...)
}
