package parity

import (
	"fmt"
	"slices"
	"strings"
)

// untilPrefix starts a step that waits until the rest of the step's text appears in the objects.
const untilPrefix = "until "

// controllerScenario is a list of steps that run in one namespace of a cluster of three nodes. A step is a
// manifest, which starts with "---", a wait, which starts with untilPrefix, or else the arguments of kubectl.
// NAMESPACE stands for the scenario's namespace, and POD for the name of a pod on the first node that has
// one.
type controllerScenario struct {
	name  string
	steps []string
}

// scenario builds a scenario from steps that are each a string or an app.
func scenario(name string, steps ...any) controllerScenario {
	s := controllerScenario{name: name}
	for _, step := range steps {
		s.steps = append(s.steps, fmt.Sprint(step))
	}
	return s
}

func controllerScenarios() []controllerScenario {
	return slices.Concat(deploymentScenarios(), replicaSetScenarios(), statefulSetScenarios(), daemonSetScenarios())
}

func deploymentScenarios() []controllerScenario {
	single := web(1)
	bad := web(4).rolling("1", "1")
	shortHistory := single.withSpec("revisionHistoryLimit: 1")
	return []controllerScenario{
		scenario("a Deployment is scaled up and down", web(2), web(5), web(0)),
		scenario("a rolling update", web(4), web(4).updated()),
		scenario("a rolling update without a surge", web(4).rolling("0", "1"), web(4).rolling("0", "1").updated()),
		scenario("Recreate", web(3).withSpec("strategy: {type: Recreate}"), web(3).withSpec("strategy: {type: Recreate}").updated()),
		scenario("a Deployment with minReadySeconds",
			web(2).withSpec("minReadySeconds: 1"), web(2).withSpec("minReadySeconds: 1").updated(),
			"patch deploy web -p {\"spec\":{\"minReadySeconds\":0}}"),
		scenario("a release that is never ready is undone", bad, bad.failing("never-ready"), "rollout undo deploy/web"),
		scenario("a newer release replaces a stuck one", bad, bad.failing("never-ready"), bad.withImage("v3")),
		scenario("a stuck release is scaled proportionally",
			web(10).rolling("3", "2"), web(10).rolling("3", "2").failing("never-ready"), "scale deploy/web --replicas=15",
			"scale deploy/web --replicas=5"),
		scenario("progressDeadlineSeconds is exceeded",
			single.withSpec("progressDeadlineSeconds: 8").failing("never-ready"), untilPrefix+"ProgressDeadlineExceeded",
			single.withImage("v3")),
		scenario("a pause, with an edit and scaling",
			web(2), "rollout pause deploy/web", web(3).updated(), "rollout resume deploy/web"),
		scenario("a Deployment is created paused", web(2).withSpec("paused: true"), "rollout resume deploy/web"),
		scenario("a Deployment's history is pruned", shortHistory, shortHistory.updated(), shortHistory.withImage("v3")),
		scenario("revisions are used again", single, single.updated(), single, single.updated()),
		scenario("a restart", web(2), "rollout restart deploy/web"),
		scenario("annotations are copied to the ReplicaSet",
			single, "annotate deploy/web kubernetes.io/change-cause=first team=a", single.updated()),
		scenario("a Deployment over its quota", quota("pods: 2"), web(3), "delete quota quota", "scale deploy/web --replicas=4"),
		scenario("a Deployment adopts an orphaned ReplicaSet", web(2), "delete deploy/web --cascade=orphan", web(2)),
		scenario("a deleted ReplicaSet is recreated", web(2), "delete rs -l app=web"),
		scenario("a Deployment is deleted in the foreground", web(2), "delete deploy/web --cascade=foreground"),
		scenario("a Deployment's pods are unschedulable", web(2).withPodSpec("nodeSelector: {disk: ssd}")),
	}
}

func replicaSetScenarios() (scenarios []controllerScenario) {
	orphan := "---\n{apiVersion: v1, kind: Pod, metadata: {name: stray, labels: {app: web}}, " +
		"spec: {containers: [{name: app, image: v0}]}}"
	for _, kind := range []string{"ReplicaSet", "ReplicationController"} {
		manifestOf := func(a app) string {
			manifest := a.as(kind, "web").String()
			if kind == "ReplicaSet" {
				return manifest
			}
			return strings.NewReplacer("apps/v1", "v1", "{matchLabels: {app: web}}", "{app: web}").Replace(manifest)
		}
		scenarios = append(scenarios,
			scenario("a "+kind+" is scaled, and replaces a pod",
				manifestOf(web(2)), manifestOf(web(4)), "delete pod POD", manifestOf(web(1))),
			scenario("a "+kind+" adopts a pod and releases it", orphan, manifestOf(web(2)), "label pod stray app=other --overwrite"),
			scenario("a "+kind+" scales down its unready pods first",
				manifestOf(web(2)), manifestOf(web(4).failing("never-ready")), manifestOf(web(2))),
			scenario("a "+kind+" over its quota", quota("pods: 1"), manifestOf(web(2)), manifestOf(web(1))),
		)
	}
	return scenarios
}

func statefulSetScenarios() []controllerScenario {
	db := web(3).as("StatefulSet", "db").withSpec("serviceName: db")
	update := func(limits string) app { return db.withSpec(rollingUpdate("updateStrategy", limits)) }
	parallel := db.withSpec("podManagementPolicy: Parallel")
	onDelete := db.withSpec("updateStrategy: {type: OnDelete}")
	deletesClaims := db.scaled(2).withSpec(claimTemplates).
		withSpec("persistentVolumeClaimRetentionPolicy: {whenScaled: Delete, whenDeleted: Delete}")
	shortHistory := db.scaled(1).withSpec("revisionHistoryLimit: 1")
	return []controllerScenario{
		scenario("a StatefulSet is scaled, and replaces a pod", db, "delete pod db-1", db.scaled(1)),
		scenario("a StatefulSet is updated and undone", db, db.updated(), "rollout undo sts/db"),
		scenario("a partition",
			update("partition: 2"), update("partition: 2").updated(), "delete pod db-0", update("partition: 0").updated()),
		scenario("a StatefulSet's maxUnavailable",
			parallel, parallel.withSpec(rollingUpdate("updateStrategy", "maxUnavailable: 2")).failing("never-ready")),
		scenario("a StatefulSet uses the OnDelete strategy", onDelete, onDelete.updated(), "delete pod db-1"),
		scenario("an unready pod blocks the later ordinals", db.failing("never-ready")),
		scenario("parallel pods do not wait", parallel.failing("never-ready"), parallel.failing("never-ready").scaled(1)),
		scenario("a StatefulSet's bad pod stays after the template is reverted", db, db.failing("never-ready"), db, "delete pod db-2"),
		scenario("claims are kept", db.scaled(2).withSpec(claimTemplates), db.scaled(1).withSpec(claimTemplates), "delete sts/db"),
		scenario("claims are deleted", deletesClaims, deletesClaims.scaled(1), "delete sts/db"),
		scenario("ordinals.start is changed", db.scaled(2), db.scaled(2).withSpec("ordinals: {start: 1}")),
		scenario("a StatefulSet's history is pruned",
			shortHistory, shortHistory.updated(), shortHistory.withImage("v3"), shortHistory.withImage("v4")),
		scenario("a StatefulSet adopts orphaned pods and revisions", db, "delete sts/db --cascade=orphan", db),
	}
}

func daemonSetScenarios() []controllerScenario {
	agent := web(0).as("DaemonSet", "agent")
	surging := agent.withSpec(rollingUpdate("updateStrategy", "maxSurge: 100%, maxUnavailable: 0"))
	onDelete := agent.withSpec("updateStrategy: {type: OnDelete}")
	shortHistory := agent.withSpec("revisionHistoryLimit: 1")
	return []controllerScenario{
		scenario("a DaemonSet replaces a pod", agent, "delete pod POD"),
		scenario("a DaemonSet is updated and undone", agent, agent.updated(), "rollout undo ds/agent"),
		scenario("a DaemonSet's surge", surging, surging.failing("never-ready"), surging.withImage("v3")),
		scenario("a DaemonSet's bad release stops at one node", agent, agent.failing("never-ready"), agent),
		scenario("a DaemonSet uses the OnDelete strategy", onDelete, onDelete.updated(), "delete pod POD"),
		scenario("a DaemonSet follows changes to node labels",
			agent.withPodSpec("nodeSelector: {NAMESPACE: here}"), "label node node-0 node-1 NAMESPACE=here",
			"label node node-0 NAMESPACE-"),
		scenario("a DaemonSet's history is pruned",
			shortHistory, shortHistory.updated(), shortHistory.withImage("v3"), shortHistory.withImage("v4")),
		scenario("a DaemonSet adopts orphaned pods and revisions", agent, "delete ds/agent --cascade=orphan", agent),
		scenario("a DaemonSet whose pods do not fit", agent.withCPU("64")),
	}
}
