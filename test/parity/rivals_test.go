package parity

import (
	"fmt"
	"strings"
	"testing"

	"github.com/muster-k8s/muster/test/harness"
)

// expectOnLease waits until Muster's Lease lists these controllers.
func expectOnLease(cluster *harness.Cluster, controllers string) {
	cluster.T.Helper()
	cluster.Expect("lease -n kube-system --field-selector metadata.name=muster-controllers",
		`{.metadata.annotations.status\.muster\.dev/controllers}`, controllers)
}

const (
	allControllers     = "deployment,replicaset,replicationcontroller,statefulset,daemonset,nodelifecycle,scheduler"
	allButTheScheduler = "deployment,replicaset,replicationcontroller,statefulset,daemonset,nodelifecycle"
)

// restoredManagedFields is a patch like the one with which Velero gives an object its managedFields back.
const restoredManagedFields = `[{"op":"add","path":"/metadata/managedFields/-","value":{"manager":"kube-controller-manager",` +
	`"operation":"Update","apiVersion":"apps/v1","subresource":"status","time":"2024-01-01T00:00:00Z",` +
	`"fieldsType":"FieldsV1","fieldsV1":{"f:status":{"f:replicas":{}}}}}]`

func TestMusterDisablesAControllerOnlyWhileStockRunsIt(t *testing.T) {
	t.Parallel()
	cluster := harness.Up(t, "--bare")
	cluster.StartKubelets()
	muster := cluster.StartMuster("*")
	cluster.Muster("node", "add", "--count=3")
	withSteps := func(a app) string {
		return strings.Replace(a.String(), "{name: web}", `{name: web, annotations: {muster.dev/steps: "1, pause"}}`, 1)
	}
	releaseToPause := func(a app) {
		t.Helper()
		cluster.Apply(withSteps(a))
		if result := cluster.Try("", "muster", "rollout", "status", "deploy/web"); result.ExitCode != harness.ExitPaused {
			t.Fatalf("%+v", result)
		}
	}
	cluster.Apply(withSteps(web(4)))
	cluster.Kubectl("create deploy -n kube-system dns --image=dns")
	cluster.Kubectl("rollout status deploy/web")
	cluster.Kubectl("patch deploy/web --type=json -p " + restoredManagedFields)
	releaseToPause(web(4).updated())
	expectOnLease(cluster, allControllers)

	// The field manager comes from the program's name, and on k3s that is the name of the one binary.
	k3s := cluster.Start("stock", "k3s", "--kubeconfig="+cluster.Kubeconfig(), "--secure-port=0", "--leader-elect=false",
		"--controllers=deployment")
	expectOnLease(cluster, strings.TrimPrefix(allControllers, "deployment,"))
	muster.AwaitOutput("fieldManager=k3s")
	cluster.Expect("events --field-selector reason=StockControllerRunning", "{.involvedObject.name}", "web")
	cluster.Kubectl("rollout status deploy/web")

	stop(k3s)
	expectOnLease(cluster, allControllers)
	releaseToPause(web(4).withImage("v3"))
	cluster.Expect("pods", "{.spec.containers[0].image}", "v2", "v2", "v2", "v3")
}

// expectSchedulerLeaseHeld waits until kube-scheduler's Lease has a holder, which is or is not a Muster process.
func expectSchedulerLeaseHeld(cluster *harness.Cluster, byMuster bool) {
	cluster.T.Helper()
	harness.Eventually(cluster.T, func() error {
		holders := cluster.Get("lease -n kube-system --field-selector metadata.name=kube-scheduler", "{.spec.holderIdentity}")
		if len(holders) == 0 || strings.HasPrefix(holders[0], "muster_") != byMuster {
			return fmt.Errorf("the holders of the scheduler's Lease are %v", holders)
		}
		return nil
	})
}

// startStandbyScheduler starts stock's scheduler once Muster holds their Lease, and waits until it competes for it.
func startStandbyScheduler(cluster *harness.Cluster, args ...string) {
	cluster.T.Helper()
	expectSchedulerLeaseHeld(cluster, true)
	standby := cluster.StartStockProgram("kube-scheduler", append(args, "--leader-elect=true")...)
	standby.AwaitOutput("to acquire leader lease")
}

// expectScheduledBy creates a pod, and waits for its event. Only stock's events have an action.
func expectScheduledBy(cluster *harness.Cluster, pod, schedulerName string, byMuster bool) {
	cluster.T.Helper()
	cluster.Kubectl(fmt.Sprintf(`run %s --image=app --overrides={"spec":{"schedulerName":%q}}`, pod, schedulerName))
	want := "ScheduledBinding"
	if byMuster {
		want = "Scheduled"
	}
	cluster.Expect("events --field-selector reason=Scheduled,involvedObject.name="+pod, "{.reason}{.action}", want)
}

func TestStockSchedulerTakesOverWhenMusterStops(t *testing.T) {
	t.Parallel()
	cluster := harness.Up(t, "--bare")
	cluster.StartKubelets()
	muster := cluster.StartMuster("*")
	cluster.Muster("node", "add")
	startStandbyScheduler(cluster)
	expectScheduledBy(cluster, "first", "default-scheduler", true)
	stop(muster)
	expectScheduledBy(cluster, "second", "default-scheduler", false)

	cluster.StartMuster("*").AwaitOutput("msg=Running")
	expectOnLease(cluster, allButTheScheduler)
}

// writeSchedulerConfig writes a KubeSchedulerConfiguration with a second profile, "batch", and returns its flag.
func writeSchedulerConfig(cluster *harness.Cluster) string {
	return "--config=" + cluster.WriteFile("scheduler.yaml", fmt.Sprintf(`# YAML
{apiVersion: kubescheduler.config.k8s.io/v1,
		kind: KubeSchedulerConfiguration, clientConnection: {kubeconfig: %q},
		profiles: [{schedulerName: default-scheduler}, {schedulerName: batch}]}`, cluster.Kubeconfig()))
}

// addUntaintedNode is for a cluster without node lifecycle, which would otherwise remove a new node's taint.
func addUntaintedNode(cluster *harness.Cluster) {
	cluster.StartKubelets()
	cluster.Muster("node", "add")
	cluster.Kubectl("taint nodes --all node.kubernetes.io/not-ready-")
}

func TestSchedulerRefusesToStartWithoutAProfileThatStockHasUsed(t *testing.T) {
	t.Parallel()
	cluster := harness.Up(t, "--bare")
	addUntaintedNode(cluster)
	config := writeSchedulerConfig(cluster)
	stock := cluster.StartStockProgram("kube-scheduler", config, "--leader-elect=true")
	expectSchedulerLeaseHeld(cluster, false)
	earlier := cluster.StartMuster("scheduler")
	earlier.AwaitOutput("Standing by")
	expectScheduledBy(cluster, "first", "batch", false)

	const refusal = "which Muster lacks"
	dryRun := cluster.Try("", "muster", "run", "--kubeconfig", cluster.Kubeconfig(), "--controllers=*", "--dry-run")
	if dryRun.ExitCode != 1 || !strings.Contains(dryRun.Stderr, `the profile "batch", `+refusal) {
		t.Errorf("a dry run should fail, and name the profile: %+v", dryRun)
	}
	cluster.StartMuster("*").AwaitOutput(refusal)
	expectOnLease(cluster, allButTheScheduler)

	// The process that started before there was an event finds it when it is about to take over.
	stop(stock)
	earlier.AwaitOutput(refusal)
	cluster.StartMuster("scheduler", config)
	expectScheduledBy(cluster, "second", "batch", true)
}

// Anyone who may write events can forge that sign.
func TestAnEventDoesNotKeepTheSchedulerFromAnAbandonedLease(t *testing.T) {
	t.Parallel()
	cluster := harness.Up(t, "--bare")
	addUntaintedNode(cluster)
	cluster.Apply(`# YAML
{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: kube-scheduler, namespace: kube-system},
  spec: {holderIdentity: host_1, leaseDurationSeconds: 1}}
---
{apiVersion: v1, kind: Event, metadata: {name: forged}, involvedObject: {namespace: default},
  reason: Scheduled, reportingComponent: forged, reportingInstance: forged-host}`)
	muster := cluster.StartMuster("scheduler",
		"--leader-elect-lease-duration=3s", "--leader-elect-renew-deadline=2s", "--leader-elect-retry-period=500ms")
	muster.AwaitOutput("refuses to start")
	expectScheduledBy(cluster, "first", "default-scheduler", true)
}

func TestSchedulerGivesWayToAStaticPodWithAConfigurationButNotToATypo(t *testing.T) {
	t.Parallel()
	cluster := harness.Up(t, "--bare")
	cluster.StartKubelets()
	muster := cluster.StartMuster("*")
	cluster.Muster("node", "add")
	config := writeSchedulerConfig(cluster)
	startStandbyScheduler(cluster, config)

	cluster.Kubectl(`run typo --image=app --overrides={"spec":{"schedulerName":"no-such"}}`)
	muster.AwaitOutput("schedulerName=no-such")
	expectScheduledBy(cluster, "first", "default-scheduler", true)

	cluster.Apply(fmt.Sprintf(`# YAML
{apiVersion: v1, kind: Pod,
		metadata: {name: kube-scheduler-node-0, namespace: kube-system, labels: {component: kube-scheduler},
			annotations: {kubernetes.io/config.mirror: hash},
			ownerReferences: [{apiVersion: v1, kind: Node, name: node-0, uid: %s, controller: true}]},
		spec: {nodeName: node-0, containers: [{name: main, image: stock, command: [kube-scheduler, %q]}]}}`,
		cluster.Get("nodes", "{.metadata.uid}")[0], config))
	muster.AwaitOutput("the static pod kube-scheduler-node-0 has a configuration file")
	expectScheduledBy(cluster, "second", "batch", false)
	expectOnLease(cluster, allButTheScheduler)
}
