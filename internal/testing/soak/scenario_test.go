package soak

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/muster-k8s/muster/internal/testing/transcript"
)

// generator writes a random scenario, in the commands of a transcript. It never sees the
// cluster, so any line can be left out and the rest still run.
type generator struct {
	*rand.Rand
	lines     []string
	workloads []*workloadSpec
	// nodes are those that have not been deleted, and joined counts all.
	nodes      []string
	nodesAdded int
	// images counts the releases, each of which has an image of its own.
	images int
}

type workloadSpec struct {
	target, options   string
	hasSteps, deleted bool
}

func (a *workloadSpec) kind() string { return a.target[:strings.IndexByte(a.target, '/')] }
func (a *workloadSpec) name() string { return a.target[len(a.kind())+1:] }

func pick[T any](r *generator, choices ...T) T { return choices[r.IntN(len(choices))] }

func (r *generator) emit(format string, args ...any) {
	r.lines = append(r.lines, strings.Join(strings.Fields(fmt.Sprintf(format, args...)), " "))
}

func generateScenario(seed uint64) []string {
	r := &generator{Rand: rand.New(rand.NewPCG(seed, 0))}
	if interval := coalesceInterval(seed); interval > 0 {
		r.emit("coalesce %s", interval)
	}
	r.addNodes(2 + r.IntN(2))
	r.emit("apply sc/disk")
	r.emit("apply pc/urgent value=10")
	for _, name := range []string{"a", "b"}[:1+r.IntN(2)] {
		r.workloads = append(r.workloads, r.newWorkload(name))
		r.create(r.workloads[len(r.workloads)-1])
	}
	if r.IntN(5) > 0 {
		r.emit("settle")
	}
	for range 1 + r.IntN(3) {
		r.round()
	}
	return r.lines
}

// coalesceInterval is zero, the live driver's usual interval, or the longest that a slow API server causes. It has a
// random stream of its own, so the rest of a seed's scenario does not depend on it.
func coalesceInterval(seed uint64) time.Duration {
	intervals := []time.Duration{0, 100 * time.Millisecond, time.Second}
	return intervals[rand.New(rand.NewPCG(seed, 1)).IntN(len(intervals))]
}

// round is some faults and some changes, and then time to come to rest.
func (r *generator) round() {
	for range 1 + r.IntN(3) {
		r.startFault()
	}
	for range 1 + r.IntN(6) {
		pick(r, r.changeWorkload, r.changeWorkload, r.changeWorkload, r.changePod, r.changeNode)()
		if r.IntN(3) == 0 {
			r.interrupt()
		}
		if r.IntN(4) > 0 {
			r.emit("wait %s", pick(r, "100ms", "500ms", "1s", "2s", "4s", "8s", "15s"))
		}
	}
	r.emit("heal")
	r.emit("settle")
}

func (r *generator) watchedKind() string {
	owner := pick(r, r.workloads...).kind()
	return pick(r, "pod", "pod", "pod", owner, owner, "rs", "controllerrevision", "node", "pvc", "pv")
}

func (r *generator) startFault() {
	mode := pick(r, "refused", "conflicted", "throttled", "dropped", "unheard", "unheard")
	switch r.IntN(6) {
	case 0, 1:
		r.emit("lag %s %s", r.watchedKind(), pick(r, "300ms", "2s", "10s"))
	case 2:
		r.emit("latency %s", pick(r, "20ms", "500ms", "2s"))
	case 3:
		r.emit("fail %s %s %d", pick(r, "create pod", "delete pod", "bind pod", "patch rs", "create rs", "status rs", "patch controllerrevision", "patch pvc"), mode, 1+r.IntN(4))
	case 4:
		r.emit("flaky %s %d%%", mode, pick(r, 10, 30, 60))
	default:
		r.emit("crash %d", 1+r.IntN(15))
	}
}

func (r *generator) interrupt() {
	switch r.IntN(5) {
	case 0:
		r.emit("handover %s", pick(r, "0s", "15s"))
	case 1, 2:
		r.emit("relist %s", r.watchedKind())
	case 3:
		r.emit("outage %s", pick(r, "2s", "60s"))
	default:
		r.emit("crash %d", 1+r.IntN(8))
	}
}

func (r *generator) newWorkload(name string) *workloadSpec {
	a := &workloadSpec{target: pick(r, "deploy", "deploy", "deploy", "sts", "sts", "ds", "ds", "rs", "rc") + "/" + name}
	options := []string{fmt.Sprintf("ready-after=%ds", r.IntN(3)), pick(r, "", "stop-after=2s"), pick(r, "", "", "", "minReady=2")}
	limit := 1 + r.IntN(2)
	switch a.hasSteps = r.IntN(3) > 0; a.kind() {
	case "deploy":
		strategy := pick(r, fmt.Sprintf("maxSurge=%d maxUnavailable=%d", limit, r.IntN(2)), fmt.Sprintf("maxSurge=0 maxUnavailable=%d", limit), "", "strategy.type=Recreate")
		options, a.hasSteps = append(options, strategy, "deadline=30"), a.hasSteps && !strings.Contains(strategy, "Recreate")
	case "sts":
		options = append(options, pick(r, "", "policy=Parallel"), fmt.Sprint("maxUnavailable=", limit))
		if r.IntN(2) == 0 {
			options = append(options, fmt.Sprintf("retention={whenScaled: %s, whenDeleted: %s}", pick(r, "Retain", "Delete"), pick(r, "Retain", "Delete")),
				"claims=[{metadata: {name: data}, spec: {storageClassName: disk, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]")
		}
	case "ds":
		options = append(options, pick(r, fmt.Sprint("maxUnavailable=", limit), fmt.Sprint("maxUnavailable=0 maxSurge=", limit)))
	default:
		a.hasSteps = false
	}
	if a.hasSteps {
		if options = append(options, pick(r, "", "on-failure=rollback")); a.kind() != "deploy" {
			options = append(options, "progress-deadline=30s")
		}
	}
	if a.kind() != "ds" {
		options = append(options, pick(r, "", "", "cpu=1", "cpu=2", "cpu=2 pod.priorityClassName=urgent", "pod.nodeSelector={topology.kubernetes.io/zone: zone-a}",
			"pod.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution=[{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: "+name+"}}}]"))
	}
	a.options = strings.Join(options, " ")
	return a
}

func (r *generator) replicas(a *workloadSpec) string {
	if a.kind() == "ds" {
		return ""
	}
	return fmt.Sprint("replicas=", pick(r, 0, 1, 2, 2, 3, 3, 4, 5))
}

func (r *generator) steps(a *workloadSpec) string {
	if !a.hasSteps {
		return ""
	}
	return fmt.Sprintf(`steps="%s, pause, %s, pause"`, pick(r, "0", "1", "1", "2", "30%"), pick(r, "1", "2", "3", "50%"))
}

func (r *generator) image() string {
	r.images++
	return fmt.Sprint("image=v", r.images)
}

func (r *generator) create(a *workloadSpec) {
	r.emit("apply %s %s %s %s %s", a.target, r.image(), r.replicas(a), r.steps(a), a.options)
	a.deleted = false
}

func (r *generator) changeWorkload() {
	a := pick(r, r.workloads...)
	switch choice := r.IntN(12); {
	case a.deleted:
		r.create(a)
	case choice == 0:
		r.emit("delete %s %s", a.target, pick(r, "", "orphan", "foreground"))
		if a.deleted = true; r.IntN(2) == 0 {
			r.create(a)
		}
	case choice < 3 && a.kind() != "ds":
		r.emit("apply %s %s", a.target, r.replicas(a))
	case choice < 5 && a.hasSteps:
		r.emit("%s", pick(r, "promote "+a.target, "promote "+a.target, "abort "+a.target, "retry "+a.target, "apply "+a.target+" "+r.steps(a)))
	default:
		r.emit("apply %s %s outcome=%s", a.target, r.image(), pick(r, "ready", "ready", "ready", "never-ready", "crash-loop"))
		if a.hasSteps && r.IntN(2) == 0 {
			r.emit("wait 8s")
			r.emit("%s %s", pick(r, "promote", "promote", "abort"), a.target)
		}
	}
}

func (r *generator) changePod() {
	name := pick(r, r.workloads...).name()
	switch r.IntN(7) {
	case 0:
		r.emit("status pod:1 phase=Failed")
	case 1:
		r.emit("apply pod:1 labels={app: loose}")
	case 2: // one that matches a selector, and is another's
		r.emit("apply pod/foreign labels={app: %s} metadata.ownerReferences=[{apiVersion: example.com/v1, kind: Thing, name: thing, uid: thing, controller: true}]", name)
	case 3: // one with no owner, and then a namesake
		r.emit("apply pod/solo cpu=1")
		r.emit("wait %s", pick(r, "0s", "100ms", "1s"))
		r.emit("delete pod/solo force")
		r.emit("apply pod/solo cpu=4")
	default:
		r.emit("delete pod:%d %s", 1+r.IntN(2), pick(r, "", "force"))
	}
}

func (r *generator) addNodes(count int) {
	r.emit("nodes %d cpu=4 zones=2", count)
	for range count {
		r.nodes, r.nodesAdded = append(r.nodes, fmt.Sprint("node/node-", r.nodesAdded)), r.nodesAdded+1
	}
}

func (r *generator) changeNode() {
	node := pick(r, r.nodes...)
	switch choice := r.IntN(6); choice {
	case 0, 1:
		if choice == 0 || len(r.nodes) == 1 {
			r.addNodes(1)
		}
		if choice == 1 {
			r.emit("delete %s", node)
			r.nodes = slices.DeleteFunc(r.nodes, func(other string) bool { return other == node })
		}
	case 2:
		r.emit("apply %s annotations={sim.muster.dev/failed: %q}", node, pick(r, "true", "true", "false"))
		r.emit("wait 70s")
	case 3:
		r.emit("apply %s spec.unschedulable=%s", node, pick(r, "true", "false"))
	default:
		r.emit("apply %s spec.taints=%s", node, pick(r, "[{key: k, effect: NoSchedule}]", "[{key: k, effect: NoExecute}]", "null"))
	}
}

// shrink leaves out every line that it can, as long as the scenario still fails in the same way.
func shrink(lines []string, fails func([]string) bool) []string {
	for size := len(lines) / 2; size > 0; {
		before := len(lines)
		for i := len(lines) - size; i >= 0; i = min(i-1, len(lines)-size) {
			if shorter := slices.Delete(slices.Clone(lines), i, i+size); fails(shorter) {
				lines = shorter
			}
		}
		if len(lines) == before || size > 1 {
			size /= 2
		}
	}
	// Then the options of each line.
	for i := range lines {
		words := transcript.Split(lines[i])
		for j := len(words) - 1; j > 1 && words[0] == "apply"; j-- {
			plainer, fewer := slices.Clone(lines), slices.Delete(slices.Clone(words), j, j+1)
			if plainer[i] = strings.Join(fewer, " "); fails(plainer) {
				lines, words = plainer, fewer
			}
		}
	}
	return lines
}
