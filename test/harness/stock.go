package harness

import (
	"os/exec"
	"slices"
)

// StockControllers are those that Muster replaces.
const StockControllers = "deployment,replicaset,replicationcontroller,statefulset,daemonset,nodelifecycle,taint-eviction-controller"

// StartStock runs stock's workload controllers and scheduler on a bare cluster. The arguments are for the former.
func (c *Cluster) StartStock(args ...string) (manager, scheduler *exec.Cmd) {
	c.T.Helper()
	shared := []string{"--kubeconfig=" + c.Kubeconfig(), "--secure-port=0", "--leader-elect=false", "--kube-api-qps=5000", "--kube-api-burst=5000"}
	manager = c.Start("stock", slices.Concat([]string{"kube-controller-manager", "--controllers=" + StockControllers}, shared, args)...)
	return manager, c.Start("stock", append([]string{"kube-scheduler"}, shared...)...)
}
