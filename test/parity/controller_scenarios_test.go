package parity

import (
	"fmt"
	"slices"
	"strings"
)

// until begins a step that waits for some text to show in the objects.
const until = "until "

// controllerScenario is manifests to apply and commands for kubectl, on three nodes.
type controllerScenario struct {
	name  string
	steps []string
}

func scenario(name string, steps ...any) controllerScenario {
	s := controllerScenario{name: name}
	for _, step := range steps {
		s.steps = append(s.steps, fmt.Sprint(step))
	}
	return s
}

func controllerScenarios() []controllerScenario {
	return slices.Concat(deploymentScenarios(), replicaScenarios(), statefulScenarios(), daemonScenarios())
}

func (a app) at(image string) app { a.image = image; return a }

func deploymentScenarios() []controllerScenario {
	one, bad := web(1), web(4).rolling("1", "1")
	return []controllerScenario{
		scenario("a Deployment is scaled up and down", web(2), web(5), web(0)),
		scenario("a rolling update", web(4), web(4).next()),
		scenario("a rolling update without a surge", web(4).rolling("0", "1"), web(4).rolling("0", "1").next()),
		scenario("Recreate", web(3).with("strategy: {type: Recreate}"), web(3).with("strategy: {type: Recreate}").next()),
		scenario("a Deployment with minReadySeconds", web(2).with("minReadySeconds: 1"), web(2).with("minReadySeconds: 1").next(), "patch deploy web -p {\"spec\":{\"minReadySeconds\":0}}"),
		scenario("a release that is never ready is undone", bad, bad.failing("never-ready"), "rollout undo deploy/web"),
		scenario("a stuck release is overtaken", bad, bad.failing("never-ready"), bad.at("v3")),
		scenario("a stuck release is scaled in proportion", web(10).rolling("3", "2"), web(10).rolling("3", "2").failing("never-ready"), "scale deploy/web --replicas=15", "scale deploy/web --replicas=5"),
		scenario("a missed deadline", one.with("progressDeadlineSeconds: 8").failing("never-ready"), until+"ProgressDeadlineExceeded", one.at("v3")),
		scenario("a pause, with an edit and scaling", web(2), "rollout pause deploy/web", web(3).next(), "rollout resume deploy/web"),
		scenario("a Deployment that is born paused", web(2).with("paused: true"), "rollout resume deploy/web"),
		scenario("a Deployment's history is pruned", one.with("revisionHistoryLimit: 1"), one.with("revisionHistoryLimit: 1").next(), one.with("revisionHistoryLimit: 1").at("v3")),
		scenario("revisions are used again", one, one.next(), one, one.next()),
		scenario("a restart", web(2), "rollout restart deploy/web"),
		scenario("annotations are copied to the ReplicaSet", one, "annotate deploy/web kubernetes.io/change-cause=first team=a", one.next()),
		scenario("a Deployment over its quota", quota("pods: 2"), web(3), "delete quota quota", "scale deploy/web --replicas=4"),
		scenario("a Deployment adopts what the last one left", web(2), "delete deploy/web --cascade=orphan", web(2)),
		scenario("a deleted ReplicaSet comes back", web(2), "delete rs -l app=web"),
		scenario("a Deployment is deleted in the foreground", web(2), "delete deploy/web --cascade=foreground"),
		scenario("pods that fit nowhere", web(2).withPod("nodeSelector: {disk: ssd}")),
	}
}

func replicaScenarios() (scenarios []controllerScenario) {
	stray := "---\n{apiVersion: v1, kind: Pod, metadata: {name: stray, labels: {app: web}}, spec: {containers: [{name: app, image: v0}]}}"
	for _, kind := range []string{"ReplicaSet", "ReplicationController"} {
		of := func(a app) string {
			manifest := a.as(kind, "web").String()
			if kind == "ReplicaSet" {
				return manifest
			}
			return strings.NewReplacer("apps/v1", "v1", "{matchLabels: {app: web}}", "{app: web}").Replace(manifest)
		}
		scenarios = append(scenarios,
			scenario("a "+kind+" is scaled, and replaces a pod", of(web(2)), of(web(4)), "delete pod POD", of(web(1))),
			scenario("a "+kind+" adopts a pod and lets one go", stray, of(web(2)), "label pod stray app=other --overwrite"),
			scenario("a "+kind+" sheds its unready pods first", of(web(2)), of(web(4).failing("never-ready")), of(web(2))),
			scenario("a "+kind+" over its quota", quota("pods: 1"), of(web(2)), of(web(1))),
		)
	}
	return scenarios
}

func statefulScenarios() []controllerScenario {
	db := web(3).as("StatefulSet", "db").with("serviceName: db")
	update := func(limits string) app { return db.with(rollingUpdate("updateStrategy", limits)) }
	parallel, onDelete := db.with("podManagementPolicy: Parallel"), db.with("updateStrategy: {type: OnDelete}")
	tidy := db.scaled(2).with(claims).with("persistentVolumeClaimRetentionPolicy: {whenScaled: Delete, whenDeleted: Delete}")
	brief := db.scaled(1).with("revisionHistoryLimit: 1")
	return []controllerScenario{
		scenario("a StatefulSet is scaled, and replaces a pod", db, "delete pod db-1", db.scaled(1)),
		scenario("a StatefulSet is updated and undone", db, db.next(), "rollout undo sts/db"),
		scenario("a partition", update("partition: 2"), update("partition: 2").next(), "delete pod db-0", update("partition: 0").next()),
		scenario("a StatefulSet's maxUnavailable", parallel, parallel.with(rollingUpdate("updateStrategy", "maxUnavailable: 2")).failing("never-ready")),
		scenario("a StatefulSet that is updated on deletion", onDelete, onDelete.next(), "delete pod db-1"),
		scenario("an unready ordinal holds up the rest", db.failing("never-ready")),
		scenario("parallel pods do not wait", parallel.failing("never-ready"), parallel.failing("never-ready").scaled(1)),
		scenario("a StatefulSet's bad release outlasts its undoing", db, db.failing("never-ready"), db, "delete pod db-2"),
		scenario("claims are kept", db.scaled(2).with(claims), db.scaled(1).with(claims), "delete sts/db"),
		scenario("claims are deleted", tidy, tidy.scaled(1), "delete sts/db"),
		scenario("ordinals that start elsewhere", db.scaled(2), db.scaled(2).with("ordinals: {start: 1}")),
		scenario("a StatefulSet's history is pruned", brief, brief.next(), brief.at("v3"), brief.at("v4")),
		scenario("a StatefulSet adopts what the last one left", db, "delete sts/db --cascade=orphan", db),
	}
}

func daemonScenarios() []controllerScenario {
	agent := web(0).as("DaemonSet", "agent")
	surging, onDelete := agent.with(rollingUpdate("updateStrategy", "maxSurge: 100%, maxUnavailable: 0")), agent.with("updateStrategy: {type: OnDelete}")
	brief := agent.with("revisionHistoryLimit: 1")
	return []controllerScenario{
		scenario("a DaemonSet replaces a pod", agent, "delete pod POD"),
		scenario("a DaemonSet is updated and undone", agent, agent.next(), "rollout undo ds/agent"),
		scenario("a DaemonSet's surge", surging, surging.failing("never-ready"), surging.at("v3")),
		scenario("a DaemonSet's bad release stops at one node", agent, agent.failing("never-ready"), agent),
		scenario("a DaemonSet that is updated on deletion", onDelete, onDelete.next(), "delete pod POD"),
		scenario("a DaemonSet follows labels", agent.withPod("nodeSelector: {NAMESPACE: here}"), "label node node-0 node-1 NAMESPACE=here", "label node node-0 NAMESPACE-"),
		scenario("a DaemonSet's history is pruned", brief, brief.next(), brief.at("v3"), brief.at("v4")),
		scenario("a DaemonSet adopts what the last one left", agent, "delete ds/agent --cascade=orphan", agent),
		scenario("a DaemonSet whose pods do not fit", agent.asking("64")),
	}
}
