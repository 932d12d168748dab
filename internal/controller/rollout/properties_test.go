package rollout_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/driver/sim/apiserver"
	"github.com/muster-k8s/muster/internal/testing/transcript"
)

var targets = []string{"deploy/app", "sts/app", "ds/app"}

func TestAPauseHasExactlyTheRequestedCanaries(t *testing.T) {
	for _, target := range targets {
		for n := range 11 {
			replicas := "replicas=10"
			if target == "ds/app" {
				replicas = ""
			}
			s := transcript.NewSession(uint64(n))
			output, err := s.Run(fmt.Sprintf("nodes 10\napply %s %s ready-after=1s steps=\"%d, pause\"\nsettle\napply %[1]s image=v2\nsettle\nwait 1h quiet\nget %[1]s conditions", target, replicas, n))
			app := transcript.Workloads(s.Sim.API)[0]
			stable, canary := app.Count("v1", s.Sim.Now()), app.Count("v2", s.Sim.Now())
			if err != nil || canary.Available != n || stable.Available != 10-n || len(app.Pods) != 10 || !strings.Contains(output, "MusterRollout=Unknown/Paused") {
				t.Errorf("%s at %d: %+v and %+v, %v\n%s", target, n, stable, canary, err, output)
			}
		}
	}
}

// podStep is a step, and what it comes to.
type podStep struct {
	number  int
	percent bool
}

func drawPodStep(t *rapid.T) podStep {
	if rapid.Bool().Draw(t, "percent") {
		return podStep{rapid.IntRange(0, 100).Draw(t, "amount"), true}
	}
	return podStep{number: rapid.IntRange(0, 6).Draw(t, "amount")}
}

func (a podStep) String() string {
	if a.percent {
		return fmt.Sprint(a.number, "%")
	}
	return fmt.Sprint(a.number)
}

func (a podStep) of(total int) int {
	if a.percent {
		return (total*a.number + 99) / 100
	}
	return min(a.number, total)
}

// scenario is one workload with the steps "A, pause, B, pause", and what may be expected of it.
type scenario struct {
	*rapid.T
	session                  *transcript.Session
	run                      func(string, ...any)
	target                   string
	maxSurge, maxUnavailable int

	total, revision, promotes int
	podSteps                  [2]podStep
	// The controllers may act on any total since the last rest, and may not have seen the deleted since.
	minTotal, maxTotal, deleted int
	// allowed is the most pods that the steps have ever given this release.
	allowed int
	// scaled is set if the total changed during this release, and crashLoops if its pods never get ready.
	scaled, crashLoops bool
	// deleting is set while the test itself removes pods.
	deleting  bool
	available map[types.UID]bool
	known     map[types.UID]bool
}

func (t *scenario) image() string { return fmt.Sprint("v", t.revision) }

func (t *scenario) app() *transcript.Workload { return transcript.Workloads(t.session.Sim.API)[0] }

func (t *scenario) updateAllowed() {
	for total := t.minTotal; total <= t.maxTotal; total++ {
		for stage := range t.promotes + 1 {
			t.allowed = max(t.allowed, append(t.podSteps[:], podStep{100, true})[min(stage, 2)].of(total))
		}
	}
}

// checkBounds is called after every change to a pod.
func (t *scenario) checkBounds(event apiserver.Event) {
	pod, isPod := event.Object.(*corev1.Pod)
	if !isPod {
		return
	}
	now := t.session.Sim.Now()
	count := t.app().Count("", now)
	born, lost := !t.known[pod.UID], t.available[pod.UID] && pod.DeletionTimestamp != nil
	t.known[pod.UID], t.available[pod.UID] = true, pod.DeletionTimestamp == nil && new(cluster.Compactor).Pod(pod).Ready
	switch {
	case born && count.Active > t.maxTotal+t.maxSurge:
		t.Fatalf("%d pods, with at most %d wanted and a surge of %d", count.Active, t.maxTotal, t.maxSurge)
	case born && t.revision > 1 && t.app().Count(t.image(), now).Active > t.allowed:
		t.Fatalf("%+v of %s, and the steps allow %d", t.app().Count(t.image(), now), t.image(), t.allowed)
	case lost && !t.deleting && count.Available < t.minTotal-t.maxUnavailable-t.deleted:
		t.Fatalf("%s was removed, leaving %d available of %d", pod.Name, count.Available, t.minTotal)
	}
}

func (t *scenario) steps() string {
	return fmt.Sprintf(`steps="%s, pause, %s, pause"`, t.podSteps[0], t.podSteps[1])
}

func (t *scenario) scale(total int) {
	t.minTotal, t.maxTotal, t.scaled = min(t.minTotal, total), max(t.maxTotal, total), true
	t.updateAllowed()
	t.deleting = true
	switch {
	case t.target != "ds/app":
		t.run("apply %s replicas=%d", t.target, total)
	case total > t.total:
		t.run("nodes %d", total-t.total)
	case total < t.total:
		t.deleted += t.total - total
		t.run("delete node:%d", t.total-total)
	}
	t.total, t.deleting = total, false
}

func (t *scenario) request(verb string) (accepted bool) {
	output, err := t.session.Run(verb + " " + t.target)
	if t.Logf("%s %s", verb, output); err != nil {
		t.Fatal(err)
	}
	return output == ""
}

// settle lets everything settle, and checks a pause against the steps.
func (t *scenario) settle() {
	t.run("settle")
	conditions, _ := t.session.Run("get " + t.target + " conditions")
	all, canary := t.app().Count("", t.session.Sim.Now()), t.app().Count(t.image(), t.session.Sim.Now())
	switch {
	case strings.Contains(conditions, "/Aborted") && (canary.Active > 0 || all.Available != t.total):
		t.Fatalf("aborted with %+v, of which %+v new", all, canary)
	case strings.Contains(conditions, "/Paused") && all.Active != t.total:
		t.Fatalf("paused with %+v, not %d", all, t.total)
	case strings.Contains(conditions, "/Paused") && !t.scaled && t.promotes == 0 && canary.Available != t.podSteps[0].of(t.total):
		t.Fatalf("paused with %+v new, at %s of %d", canary, t.podSteps[0], t.total)
	case strings.Contains(conditions, "/Stepping"), strings.Contains(conditions, "/Held") && !t.crashLoops:
		t.Fatalf("it rests with %s", conditions)
	}
	// An ordered StatefulSet sheds no pod while one below it is unwell.
	t.minTotal, t.maxTotal, t.deleted = t.total, t.total, 0
	if t.target == "sts/app" {
		t.maxTotal = max(t.total, all.Active)
	}
}

func (t *scenario) randomAction() {
	switch rapid.SampledFrom([]string{"release", "release", "scale", "edit", "promote", "promote", "death", "abort", "retry", "rest"}).Draw(t.T, "action") {
	case "release":
		t.revision, t.promotes, t.allowed, t.scaled = t.revision+1, 0, 0, t.minTotal != t.maxTotal
		t.crashLoops = rapid.IntRange(0, 3).Draw(t.T, "bad") == 3
		t.updateAllowed()
		t.run("apply %s image=%s outcome=%s", t.target, t.image(), map[bool]string{true: "crash-loop", false: "ready"}[t.crashLoops])
	case "scale":
		t.scale(rapid.IntRange(1, 8).Draw(t.T, "total"))
	case "edit":
		t.podSteps[rapid.IntRange(0, 1).Draw(t.T, "which")] = drawPodStep(t.T)
		t.updateAllowed()
		t.run("apply %s %s", t.target, t.steps())
	case "promote":
		if t.request("promote") {
			t.promotes++
			t.updateAllowed()
		}
	case "death":
		if t.app().Count("", t.session.Sim.Now()).Active > 0 {
			t.deleting, t.deleted = true, t.deleted+1
			t.run("delete pod:1")
			t.deleting = false
		}
	case "abort":
		t.request("abort")
	case "retry":
		t.request("retry")
	default:
		t.settle()
	}
}

// Releases, scaling, edits, promotions, deaths and aborts follow each other at random, while watches
// lag, answers are lost and the engine restarts. The bounds are checked after every write.
func TestStepsKeepTheirBounds(t *testing.T) {
	for _, target := range targets {
		t.Run(target, func(t *testing.T) {
			transcript.Check(t, 80, func(rt *rapid.T, s *transcript.Session, run func(string, ...any)) {
				t := &scenario{
					T: rt, session: s, run: run, target: target, revision: 1, podSteps: [2]podStep{drawPodStep(rt), drawPodStep(rt)},
					total: rapid.IntRange(1, 8).Draw(rt, "total"), available: map[types.UID]bool{}, known: map[types.UID]bool{},
				}
				t.start()
				for range rapid.IntRange(3, 14).Draw(rt, "actions") {
					t.randomAction()
					if rapid.Bool().Draw(rt, "time passes") {
						transcript.Disturb(rt, run, "pod", "rs", "controllerrevision", target[:strings.IndexByte(target, '/')])
					}
				}
				t.settle()
				t.revision, t.allowed = t.revision+1, t.total
				run("apply %s image=%s outcome=ready\nwait 1s\npromote-full %[1]s\nsettle", target, t.image())
				if got := t.app().Count(t.image(), s.Sim.Now()); got.Available != t.total || len(t.app().Pods) != t.total {
					t.Fatalf("it ended with %+v among %d pods", got, len(t.app().Pods))
				}
			})
		})
	}
}

func (t *scenario) start() {
	t.maxSurge, t.maxUnavailable = rapid.IntRange(0, 2).Draw(t.T, "surge"), rapid.IntRange(0, 2).Draw(t.T, "unavailable")
	nodes, options := 3, fmt.Sprint("replicas=", t.total)
	switch t.target {
	case "sts/app":
		t.maxSurge, options = 0, options+" policy="+rapid.SampledFrom([]string{"OrderedReady", "Parallel"}).Draw(t.T, "policy")
	case "ds/app":
		if nodes, options = t.total, ""; t.maxSurge > 0 {
			t.maxUnavailable = 0
		}
	}
	if t.maxSurge == 0 {
		t.maxUnavailable = max(t.maxUnavailable, 1)
	} else {
		options += fmt.Sprint(" maxSurge=", t.maxSurge)
	}
	if t.target == "deploy/app" && t.maxSurge == 0 {
		options += " maxSurge=0"
	}
	t.minTotal, t.maxTotal, t.session.OnChange = t.total, t.total, t.checkBounds
	t.run("nodes %d\napply %s %s maxUnavailable=%d %s on-failure=%s ready-after=%ds stop-after=%ds\nsettle", nodes, t.target, options, t.maxUnavailable, t.steps(),
		rapid.SampledFrom([]string{"hold", "rollback"}).Draw(t.T, "on-failure"), rapid.IntRange(0, 3).Draw(t.T, "ready"), rapid.IntRange(0, 2).Draw(t.T, "stop"))
}
