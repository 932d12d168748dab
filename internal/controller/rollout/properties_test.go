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
	const script = `nodes 10
apply %[1]s %[2]s ready-after=1s steps="%[3]d, pause"
settle
apply %[1]s image=v2
settle
wait 1h quiet
get %[1]s conditions`
	for _, target := range targets {
		for count := range 11 {
			replicas := "replicas=10"
			if target == "ds/app" {
				replicas = ""
			}
			session := transcript.NewSession(uint64(count))
			output, err := session.Run(fmt.Sprintf(script, target, replicas, count))
			app := transcript.Workloads(session.Sim.API)[0]
			stable := app.Count("v1", session.Sim.Now())
			canary := app.Count("v2", session.Sim.Now())
			exact := canary.Available == count && stable.Available == 10-count && len(app.Pods) == 10
			if err != nil || !exact || !strings.Contains(output, "MusterRollout=Unknown/Paused") {
				t.Errorf("%s at %d: %+v and %+v, %v\n%s", target, count, stable, canary, err, output)
			}
		}
	}
}

// Releases, scaling, edits, promotes, pod deletions and aborts follow each other at random, while watches lag,
// responses are lost and the engine restarts. The bounds are checked after every write to a pod.
func TestStepsKeepTheirBounds(t *testing.T) {
	for _, target := range targets {
		t.Run(target, func(t *testing.T) {
			transcript.Check(t, 80, func(rt *rapid.T, session *transcript.Session, run func(string, ...any)) {
				s := &scenario{
					T:         rt,
					session:   session,
					run:       run,
					target:    target,
					revision:  1,
					podSteps:  [2]podStep{drawPodStep(rt), drawPodStep(rt)},
					total:     rapid.IntRange(1, 8).Draw(rt, "total"),
					available: map[types.UID]bool{},
					known:     map[types.UID]bool{},
				}
				kind, _, _ := strings.Cut(target, "/")
				s.start()
				for range rapid.IntRange(3, 14).Draw(rt, "actions") {
					s.randomAction()
					if rapid.Bool().Draw(rt, "time passes") {
						transcript.Disturb(rt, run, "pod", "rs", "controllerrevision", kind)
					}
				}
				s.settle()
				s.finish()
			})
		})
	}
}

// podStep is a number or a percentage of pods. It has its own arithmetic, so that the test does not rely on the
// code that it checks.
type podStep struct {
	number  int
	percent bool
}

func drawPodStep(t *rapid.T) podStep {
	if rapid.Bool().Draw(t, "percent") {
		return podStep{number: rapid.IntRange(0, 100).Draw(t, "amount"), percent: true}
	}
	return podStep{number: rapid.IntRange(0, 6).Draw(t, "amount")}
}

func (p podStep) String() string {
	if p.percent {
		return fmt.Sprint(p.number, "%")
	}
	return fmt.Sprint(p.number)
}

func (p podStep) podsOutOf(total int) int {
	if p.percent {
		return (total*p.number + 99) / 100
	}
	return min(p.number, total)
}

// scenario drives one workload with the steps "A, pause, B, pause", and tracks the bounds that it must keep.
type scenario struct {
	*rapid.T
	session                  *transcript.Session
	run                      func(string, ...any)
	target                   string
	maxSurge, maxUnavailable int

	// total is the workload's replicas, or the number of nodes for a DaemonSet.
	total int
	// podSteps are A and B.
	podSteps [2]podStep
	// revision numbers the current image, and promotes counts the promotes that were accepted for it.
	revision, promotes int
	// minTotal and maxTotal span the totals since the cluster last settled. A controller whose view lags may act
	// on any of them.
	minTotal, maxTotal int
	// deleted counts the pods that the test has removed since then, which the controller may not have seen.
	deleted int
	// allowed is the most pods that the steps have ever allowed the current revision.
	allowed int
	// scaled is set if the total has changed during the current rollout.
	scaled bool
	// crashLoops is set if the pods of the current revision never become ready.
	crashLoops bool
	// deleting is set while the test itself may be removing pods.
	deleting bool
	// known has every pod seen so far, and available says whether it was available at its last change.
	known, available map[types.UID]bool
}

func (s *scenario) image() string { return fmt.Sprint("v", s.revision) }

func (s *scenario) app() *transcript.Workload { return transcript.Workloads(s.session.Sim.API)[0] }

func (s *scenario) steps() string {
	return fmt.Sprintf(`steps="%s, pause, %s, pause"`, s.podSteps[0], s.podSteps[1])
}

// start creates the workload with a random update strategy that is valid for its kind.
func (s *scenario) start() {
	s.maxSurge = rapid.IntRange(0, 2).Draw(s.T, "surge")
	s.maxUnavailable = rapid.IntRange(0, 2).Draw(s.T, "unavailable")
	nodes := 3
	options := fmt.Sprint("replicas=", s.total)
	switch s.target {
	case "sts/app":
		s.maxSurge = 0
		options += " policy=" + rapid.SampledFrom([]string{"OrderedReady", "Parallel"}).Draw(s.T, "policy")
	case "ds/app":
		nodes = s.total
		options = ""
		if s.maxSurge > 0 {
			s.maxUnavailable = 0
		}
	}
	if s.maxSurge == 0 {
		s.maxUnavailable = max(s.maxUnavailable, 1)
	}
	if s.maxSurge > 0 || s.target == "deploy/app" {
		options += fmt.Sprint(" maxSurge=", s.maxSurge)
	}
	s.minTotal = s.total
	s.maxTotal = s.total
	s.session.OnChange = s.checkBounds

	onFailure := rapid.SampledFrom([]string{"hold", "rollback"}).Draw(s.T, "on-failure")
	readyAfter := rapid.IntRange(0, 3).Draw(s.T, "ready")
	stopAfter := rapid.IntRange(0, 2).Draw(s.T, "stop")
	s.run("nodes %d\napply %s %s maxUnavailable=%d %s on-failure=%s ready-after=%ds stop-after=%ds\nsettle",
		nodes, s.target, options, s.maxUnavailable, s.steps(), onFailure, readyAfter, stopAfter)
}

// updateAllowed raises allowed to cover every step that has been reached, at every total that may be in use.
func (s *scenario) updateAllowed() {
	steps := []podStep{s.podSteps[0], s.podSteps[1], {number: 100, percent: true}}
	reached := steps[:min(s.promotes+1, len(steps))]
	for total := s.minTotal; total <= s.maxTotal; total++ {
		for _, step := range reached {
			s.allowed = max(s.allowed, step.podsOutOf(total))
		}
	}
}

// checkBounds checks maxSurge and the steps when a pod is created, and maxUnavailable when one is deleted.
func (s *scenario) checkBounds(event apiserver.Event) {
	pod, isPod := event.Object.(*corev1.Pod)
	if !isPod {
		return
	}
	now := s.session.Sim.Now()
	count := s.app().Count("", now)
	created := !s.known[pod.UID]
	deletedWhileAvailable := s.available[pod.UID] && pod.DeletionTimestamp != nil
	s.known[pod.UID] = true
	s.available[pod.UID] = pod.DeletionTimestamp == nil && new(cluster.Compactor).Pod(pod).Ready
	switch {
	case created && count.Active > s.maxTotal+s.maxSurge:
		s.Fatalf("%d pods, with at most %d wanted and a surge of %d", count.Active, s.maxTotal, s.maxSurge)
	case created && s.revision > 1 && s.app().Count(s.image(), now).Active > s.allowed:
		s.Fatalf("%+v of %s, and the steps allow %d", s.app().Count(s.image(), now), s.image(), s.allowed)
	case deletedWhileAvailable && !s.deleting && count.Available < s.minTotal-s.maxUnavailable-s.deleted:
		s.Fatalf("%s was removed, leaving %d available of %d", pod.Name, count.Available, s.minTotal)
	}
}

func (s *scenario) randomAction() {
	// An action that is listed twice is twice as likely.
	actions := []string{"release", "release", "scale", "edit", "promote", "promote", "delete pod", "abort", "retry", "settle"}
	switch action := rapid.SampledFrom(actions).Draw(s.T, "action"); action {
	case "release":
		s.release()
	case "scale":
		s.scale(rapid.IntRange(1, 8).Draw(s.T, "total"))
	case "edit":
		index := rapid.IntRange(0, 1).Draw(s.T, "which")
		s.podSteps[index] = drawPodStep(s.T)
		s.updateAllowed()
		s.run("apply %s %s", s.target, s.steps())
	case "promote":
		if s.request("promote") {
			s.promotes++
			s.updateAllowed()
		}
	case "delete pod":
		s.deletePod()
	case "abort", "retry":
		s.request(action)
	default:
		s.settle()
	}
}

// release applies a new image, whose pods sometimes crash.
func (s *scenario) release() {
	s.revision++
	s.promotes = 0
	s.allowed = 0
	s.scaled = s.minTotal != s.maxTotal
	s.crashLoops = rapid.IntRange(0, 3).Draw(s.T, "crash loops") == 3
	s.updateAllowed()
	outcome := "ready"
	if s.crashLoops {
		outcome = "crash-loop"
	}
	s.run("apply %s image=%s outcome=%s", s.target, s.image(), outcome)
}

// scale sets the replicas. For a DaemonSet, it adds or deletes nodes.
func (s *scenario) scale(total int) {
	s.minTotal = min(s.minTotal, total)
	s.maxTotal = max(s.maxTotal, total)
	s.scaled = true
	s.updateAllowed()
	s.deleting = true
	switch {
	case s.target != "ds/app":
		s.run("apply %s replicas=%d", s.target, total)
	case total > s.total:
		s.run("nodes %d", total-s.total)
	case total < s.total:
		s.deleted += s.total - total
		s.run("delete node:%d", s.total-total)
	}
	s.deleting = false
	s.total = total
}

func (s *scenario) deletePod() {
	if s.app().Count("", s.session.Sim.Now()).Active == 0 {
		return
	}
	s.deleted++
	s.deleting = true
	s.run("delete pod:1")
	s.deleting = false
}

func (s *scenario) request(verb string) (accepted bool) {
	output, err := s.session.Run(verb + " " + s.target)
	s.Logf("%s %s", verb, output)
	if err != nil {
		s.Fatal(err)
	}
	return output == ""
}

// settle runs the cluster until nothing changes, and checks the pods against the MusterRollout condition.
func (s *scenario) settle() {
	s.run("settle")
	conditions, _ := s.session.Run("get " + s.target + " conditions")
	hasReason := func(reason string) bool { return strings.Contains(conditions, "/"+reason) }
	all := s.app().Count("", s.session.Sim.Now())
	canary := s.app().Count(s.image(), s.session.Sim.Now())
	switch {
	case hasReason("Aborted") && (canary.Active > 0 || all.Available != s.total):
		s.Fatalf("aborted with %+v, of which %+v new", all, canary)
	case hasReason("Paused") && all.Active != s.total:
		s.Fatalf("paused with %+v, not %d", all, s.total)
	case hasReason("Paused") && !s.scaled && s.promotes == 0 && canary.Available != s.podSteps[0].podsOutOf(s.total):
		s.Fatalf("paused with %+v new, at %s of %d", canary, s.podSteps[0], s.total)
	case hasReason("Stepping"), hasReason("Held") && !s.crashLoops:
		s.Fatalf("it settled with %s", conditions)
	}
	s.minTotal = s.total
	s.maxTotal = s.total
	s.deleted = 0
	if s.target == "sts/app" {
		// With OrderedReady, a StatefulSet does not scale down while a lower ordinal is unavailable.
		s.maxTotal = max(s.total, all.Active)
	}
}

// finish checks that a good release with a full promote replaces every pod, whatever happened before.
func (s *scenario) finish() {
	s.revision++
	s.allowed = s.total
	s.run("apply %s image=%s outcome=ready\nwait 1s\npromote-full %[1]s\nsettle", s.target, s.image())
	updated := s.app().Count(s.image(), s.session.Sim.Now())
	if updated.Available != s.total || len(s.app().Pods) != s.total {
		s.Fatalf("it ended with %+v among %d pods", updated, len(s.app().Pods))
	}
}
