package harness

import (
	"path/filepath"
	"slices"
)

// StockControllers lists the controllers that Muster replaces, as kube-controller-manager's --controllers
// does.
const StockControllers = "deployment,replicaset,replicationcontroller,statefulset,daemonset," +
	"nodelifecycle,taint-eviction-controller"

// StartStock starts stock's workload controllers and scheduler on a cluster from "up --bare". The arguments
// are passed to kube-controller-manager.
func (c *Cluster) StartStock(args ...string) (manager, scheduler *RunningProgram) {
	c.T.Helper()
	manager = c.StartStockProgram("kube-controller-manager", append([]string{"--controllers=" + StockControllers}, args...)...)
	return manager, c.StartStockProgram("kube-scheduler")
}

// StartStockProgram starts the kube-controller-manager or kube-scheduler of the API server's release. Leader
// election is off and the client rate limits are lifted, unless args override those flags.
func (c *Cluster) StartStockProgram(name string, args ...string) *RunningProgram {
	c.T.Helper()
	defaults := []string{
		"--kubeconfig=" + c.Kubeconfig(), "--secure-port=0", "--leader-elect=false", "--kube-api-qps=5000", "--kube-api-burst=5000",
	}
	args = slices.Concat(defaults, args)
	if c.releaseDir != "" {
		return c.Start(filepath.Join(c.releaseDir, name), args...)
	}
	return c.Start("stock", append([]string{name}, args...)...)
}
