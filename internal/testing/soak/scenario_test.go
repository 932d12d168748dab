package soak

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/muster-k8s/muster/internal/testing/transcript"
)

// author writes a random scenario, in the commands of a transcript. It never sees the
// cluster, so any line can be left out and the rest still run.
type author struct {
	*rand.Rand
	lines []string
	apps  []*app
	// nodes are those that have not been deleted, and joined counts all.
	nodes  []string
	joined int
	// images counts the releases, each of which has an image of its own.
	images int
}

type app struct {
	target, fixed string
	stepped, gone bool
}

func (a *app) kind() string { return a.target[:strings.IndexByte(a.target, '/')] }
func (a *app) name() string { return a.target[len(a.kind())+1:] }

func pick[T any](r *author, choices ...T) T { return choices[r.IntN(len(choices))] }

func (r *author) say(format string, args ...any) {
	r.lines = append(r.lines, strings.Join(strings.Fields(fmt.Sprintf(format, args...)), " "))
}

func scenario(seed uint64) []string {
	r := &author{Rand: rand.New(rand.NewPCG(seed, 0))}
	if interval := coalesceInterval(seed); interval > 0 {
		r.say("coalesce %s", interval)
	}
	r.join(2 + r.IntN(2))
	r.say("apply sc/disk")
	r.say("apply pc/urgent value=10")
	for _, name := range []string{"a", "b"}[:1+r.IntN(2)] {
		r.apps = append(r.apps, r.newApp(name))
		r.create(r.apps[len(r.apps)-1])
	}
	if r.IntN(5) > 0 {
		r.say("settle")
	}
	for range 1 + r.IntN(3) {
		r.episode()
	}
	return r.lines
}

// coalesceInterval is zero, the live driver's usual interval, or the longest that a slow API server causes. It has a
// random stream of its own, so the rest of a seed's scenario does not depend on it.
func coalesceInterval(seed uint64) time.Duration {
	intervals := []time.Duration{0, 100 * time.Millisecond, time.Second}
	return intervals[rand.New(rand.NewPCG(seed, 1)).IntN(len(intervals))]
}

// episode is some faults and some changes, and then time to come to rest.
func (r *author) episode() {
	for range 1 + r.IntN(3) {
		r.fault()
	}
	for range 1 + r.IntN(6) {
		pick(r, r.edit, r.edit, r.edit, r.harmPod, r.changeNode)()
		if r.IntN(3) == 0 {
			r.mishap()
		}
		if r.IntN(4) > 0 {
			r.say("wait %s", pick(r, "100ms", "500ms", "1s", "2s", "4s", "8s", "15s"))
		}
	}
	r.say("heal")
	r.say("settle")
}

func (r *author) watchedKind() string {
	owner := pick(r, r.apps...).kind()
	return pick(r, "pod", "pod", "pod", owner, owner, "rs", "controllerrevision", "node", "pvc", "pv")
}

func (r *author) fault() {
	mode := pick(r, "refused", "conflicted", "throttled", "dropped", "unheard", "unheard")
	switch r.IntN(6) {
	case 0, 1:
		r.say("lag %s %s", r.watchedKind(), pick(r, "300ms", "2s", "10s"))
	case 2:
		r.say("latency %s", pick(r, "20ms", "500ms", "2s"))
	case 3:
		r.say("fail %s %s %d", pick(r, "create pod", "delete pod", "bind pod", "patch rs", "create rs", "status rs", "patch controllerrevision", "patch pvc"), mode, 1+r.IntN(4))
	case 4:
		r.say("flaky %s %d%%", mode, pick(r, 10, 30, 60))
	default:
		r.say("crash %d", 1+r.IntN(15))
	}
}

func (r *author) mishap() {
	switch r.IntN(5) {
	case 0:
		r.say("handover %s", pick(r, "0s", "15s"))
	case 1, 2:
		r.say("relist %s", r.watchedKind())
	case 3:
		r.say("outage %s", pick(r, "2s", "60s"))
	default:
		r.say("crash %d", 1+r.IntN(8))
	}
}

func (r *author) newApp(name string) *app {
	a := &app{target: pick(r, "deploy", "deploy", "deploy", "sts", "sts", "ds", "ds", "rs", "rc") + "/" + name}
	options := []string{fmt.Sprintf("ready-after=%ds", r.IntN(3)), pick(r, "", "stop-after=2s"), pick(r, "", "", "", "minReady=2")}
	limit := 1 + r.IntN(2)
	switch a.stepped = r.IntN(3) > 0; a.kind() {
	case "deploy":
		strategy := pick(r, fmt.Sprintf("maxSurge=%d maxUnavailable=%d", limit, r.IntN(2)), fmt.Sprintf("maxSurge=0 maxUnavailable=%d", limit), "", "strategy.type=Recreate")
		options, a.stepped = append(options, strategy, "deadline=30"), a.stepped && !strings.Contains(strategy, "Recreate")
	case "sts":
		options = append(options, pick(r, "", "policy=Parallel"), fmt.Sprint("maxUnavailable=", limit))
		if r.IntN(2) == 0 {
			options = append(options, fmt.Sprintf("retention={whenScaled: %s, whenDeleted: %s}", pick(r, "Retain", "Delete"), pick(r, "Retain", "Delete")),
				"claims=[{metadata: {name: data}, spec: {storageClassName: disk, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]")
		}
	case "ds":
		options = append(options, pick(r, fmt.Sprint("maxUnavailable=", limit), fmt.Sprint("maxUnavailable=0 maxSurge=", limit)))
	default:
		a.stepped = false
	}
	if a.stepped {
		if options = append(options, pick(r, "", "on-failure=rollback")); a.kind() != "deploy" {
			options = append(options, "progress-deadline=30s")
		}
	}
	if a.kind() != "ds" {
		options = append(options, pick(r, "", "", "cpu=1", "cpu=2", "cpu=2 pod.priorityClassName=urgent", "pod.nodeSelector={topology.kubernetes.io/zone: zone-a}",
			"pod.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution=[{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: "+name+"}}}]"))
	}
	a.fixed = strings.Join(options, " ")
	return a
}

func (r *author) replicas(a *app) string {
	if a.kind() == "ds" {
		return ""
	}
	return fmt.Sprint("replicas=", pick(r, 0, 1, 2, 2, 3, 3, 4, 5))
}

func (r *author) steps(a *app) string {
	if !a.stepped {
		return ""
	}
	return fmt.Sprintf(`steps="%s, pause, %s, pause"`, pick(r, "0", "1", "1", "2", "30%"), pick(r, "1", "2", "3", "50%"))
}

func (r *author) image() string {
	r.images++
	return fmt.Sprint("image=v", r.images)
}

func (r *author) create(a *app) {
	r.say("apply %s %s %s %s %s", a.target, r.image(), r.replicas(a), r.steps(a), a.fixed)
	a.gone = false
}

func (r *author) edit() {
	a := pick(r, r.apps...)
	switch choice := r.IntN(12); {
	case a.gone:
		r.create(a)
	case choice == 0:
		r.say("delete %s %s", a.target, pick(r, "", "orphan", "foreground"))
		if a.gone = true; r.IntN(2) == 0 {
			r.create(a)
		}
	case choice < 3 && a.kind() != "ds":
		r.say("apply %s %s", a.target, r.replicas(a))
	case choice < 5 && a.stepped:
		r.say("%s", pick(r, "promote "+a.target, "promote "+a.target, "abort "+a.target, "retry "+a.target, "apply "+a.target+" "+r.steps(a)))
	default:
		r.say("apply %s %s outcome=%s", a.target, r.image(), pick(r, "ready", "ready", "ready", "never-ready", "crash-loop"))
		if a.stepped && r.IntN(2) == 0 {
			r.say("wait 8s")
			r.say("%s %s", pick(r, "promote", "promote", "abort"), a.target)
		}
	}
}

func (r *author) harmPod() {
	name := pick(r, r.apps...).name()
	switch r.IntN(7) {
	case 0:
		r.say("status pod:1 phase=Failed")
	case 1:
		r.say("apply pod:1 labels={app: loose}")
	case 2: // one that matches a selector, and is another's
		r.say("apply pod/foreign labels={app: %s} metadata.ownerReferences=[{apiVersion: example.com/v1, kind: Thing, name: thing, uid: thing, controller: true}]", name)
	case 3: // one with no owner, and then a namesake
		r.say("apply pod/solo cpu=1")
		r.say("wait %s", pick(r, "0s", "100ms", "1s"))
		r.say("delete pod/solo force")
		r.say("apply pod/solo cpu=4")
	default:
		r.say("delete pod:%d %s", 1+r.IntN(2), pick(r, "", "force"))
	}
}

func (r *author) join(count int) {
	r.say("nodes %d cpu=4 zones=2", count)
	for range count {
		r.nodes, r.joined = append(r.nodes, fmt.Sprint("node/node-", r.joined)), r.joined+1
	}
}

func (r *author) changeNode() {
	node := pick(r, r.nodes...)
	switch choice := r.IntN(6); choice {
	case 0, 1:
		if choice == 0 || len(r.nodes) == 1 {
			r.join(1)
		}
		if choice == 1 {
			r.say("delete %s", node)
			r.nodes = slices.DeleteFunc(r.nodes, func(other string) bool { return other == node })
		}
	case 2:
		r.say("apply %s annotations={sim.muster.dev/failed: %q}", node, pick(r, "true", "true", "false"))
		r.say("wait 70s")
	case 3:
		r.say("apply %s spec.unschedulable=%s", node, pick(r, "true", "false"))
	default:
		r.say("apply %s spec.taints=%s", node, pick(r, "[{key: k, effect: NoSchedule}]", "[{key: k, effect: NoExecute}]", "null"))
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
