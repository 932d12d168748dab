package e2e

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/muster-k8s/muster/test/harness"
)

// reader returns the flag for a kubeconfig with only the rights that the kubectl command grants to the user "reader".
func reader(t *testing.T, c *harness.Cluster, grant string) string {
	t.Helper()
	config, err := clientcmd.LoadFromFile(c.Kubeconfig())
	if err != nil {
		t.Fatal(err)
	}
	name := fmt.Sprint("reader-", len(grant))
	for _, user := range config.AuthInfos {
		user.Impersonate = name
	}
	path := filepath.Join(c.Home, name)
	if err := clientcmd.WriteToFile(*config, path); err != nil {
		t.Fatal(err)
	}
	c.Kubectl(grant + " --user=" + name)
	return " --kubeconfig " + path
}

const readEverything = "create clusterrole read --verb=get,list --resource=*.*"

// explains waits until "muster why" has the exit status 3 and says all that is wanted.
func explains(t *testing.T, c *harness.Cluster, args string, wanted ...string) {
	t.Helper()
	harness.Eventually(t, func() error {
		outcome := c.Try("", "muster", strings.Fields("why "+args)...)
		for _, want := range wanted {
			if outcome.Status != 3 || !strings.Contains(outcome.Stdout+outcome.Stderr, want) {
				return fmt.Errorf("no %q in %+v", want, outcome)
			}
		}
		return nil
	})
}

func TestWhyWithReadOnlyRights(t *testing.T) {
	t.Parallel()
	c := harness.Up(t)
	c.Kubectl(readEverything)
	as := reader(t, c, "create clusterrolebinding read --clusterrole=read")

	c.Apply(workload("Deployment", "web", "replicas: 3",
		"affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}]}}"))
	c.Kubectl("rollout status deploy/web")
	requireText(t, requireStatus(t, c, 0, "", "muster why"+as), "Nothing is stuck in namespace default.")
	requireText(t, requireStatus(t, c, 1, "", "muster why deploy/wed"+as), "there is no deploy/wed in namespace default")

	c.Kubectl("set image deploy/web app=nginx:2")
	explains(t, c, "deploy/web"+as, "3 of 3 pods still run revision 1", "all 3 nodes already run a pod with app=web", "Mend: set maxUnavailable to 1, or add a node.")
	var report struct {
		SchemaVersion int
		Objects       []struct{ Kind, Name, State, Reason string }
	}
	if err := json.Unmarshal([]byte(c.Try("", "muster", "why", "-A", "-o", "json").Stdout), &report); err != nil ||
		fmt.Sprint(report) != "{1 [{Deployment web stuck PodAntiAffinity}]}" {
		t.Errorf("%v, %v", report, err)
	}

	// With rights in one namespace only, it passes on what the scheduler said.
	explains(t, c, "deploy/web"+reader(t, c, "create rolebinding view --clusterrole=view"), "you may not list pods", "its scheduler says: 0/3 nodes are available")

	c.Kubectl("create pdb web --selector=app=web --min-available=100%")
	c.Kubectl("cordon node-0")
	explains(t, c, "node/node-0"+as, "cannot be evicted", "pdb/web needs")

	c.Kubectl("create namespace strict")
	c.Kubectl("label namespace strict pod-security.kubernetes.io/enforce=restricted")
	c.Kubectl("create namespace small")
	c.Kubectl("create quota small -n small --hard=pods=1")
	c.Run(workload("StatefulSet", "db", "", ""), "kubectl", "apply", "-n", "strict", "-f", "-")
	c.Run(deployment("api", "replicas: 2"), "kubectl", "apply", "-n", "small", "-f", "-")
	explains(t, c, "-A"+as, "sts/db in strict is stuck", "the API server refuses: violates PodSecurity", "deploy/api in small is stuck", "raise the quota small")
}
