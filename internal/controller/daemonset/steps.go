package daemonset

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/controller/rollout"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// digest stands for a node among the canaries. Names would outgrow an annotation on a
// large cluster. It also ranks the nodes, differently for each DaemonSet.
func (l *ledger) digest(node string) string {
	sum := sha256.Sum256([]byte(l.daemon.Namespace + "/" + l.daemon.Name + "/" + node))
	return base64.RawURLEncoding.EncodeToString(sum[:6])
}

// templateFor returns the template that a node is judged by.
func (l *ledger) templateFor(e *entry) *template {
	latest := l.daemon.latest
	if l.goal.All || len(l.canaries) > 0 && l.canaries[l.digest(e.node)] {
		return latest
	}
	// A canary whose node has been tainted stays, since no stable pod could take its place.
	if !l.goal.Aborted && slices.ContainsFunc(e.pods, latest.made) && l.daemon.stable.standingOn(l.view.Node(e.node)) == tolerated {
		return latest
	}
	return l.daemon.stable
}

// adoptGoal has every node judged again, if the goal is a new one.
func (l *ledger) adoptGoal(goal rollout.Goal) {
	same := goal.All == l.goal.All && goal.Canaries == l.goal.Canaries && goal.Aborted == l.goal.Aborted
	if l.goal = goal; same {
		return
	}
	l.canaries = map[string]bool{}
	for digest := range strings.FieldsSeq(goal.Canaries) {
		l.canaries[digest] = true
	}
	l.touchAll()
}

// advance moves the daemon through its steps, and reports whether its goal is recorded.
func (l *ledger) advance(d *effect.Decision, steps *rollout.Rollout, now time.Time) bool {
	s := &l.sums
	f := rollout.Facts{
		Total: int(cmp.Or(s.suitStable, s.suitLatest)), Reach: int(s.suitLatest), Wanted: int(s.desired),
		Latest: int(s.latest), Available: int(s.latestAvailable), Stable: int(s.stable), Superseded: int(s.superseded),
		Health:    rollout.Health{LastAvailable: l.health.LastAvailable},
		Unsettled: len(l.byTask[supersede])+len(l.byTask[update]) > 0 && s.latest != s.desired,
		Finished:  s.latestAvailable == s.desired && s.desired == s.suitLatest && s.stable+s.superseded == 0,
		OnDelete:  l.daemon.limits == nil, Stranded: s.suitLatest == 0 && s.suitStable > 0, Pick: l.pick,
	}
	for pod := range l.troubled {
		f.Health.Note(pod, l.daemon.Spec.MinReadySeconds)
	}
	return steps.Advance(d, f, now)
}

// nominee is a node that could be a canary.
type nominee struct {
	digest, zone string
	// tier puts the better choices first.
	tier int
}

// pick is a rollout.Picker. It spreads the canaries over the zones.
func (l *ledger) pick(recorded string, least, most int) (string, int) {
	if count := len(l.canaries); recorded == l.goal.Canaries && !l.goal.All && count == int(l.sums.canaries) && least <= count && count <= most {
		return recorded, count
	}
	nominees, kept := l.nominees(recorded)
	count := min(max(kept, least), most)
	inZone := map[string]int{}
	var chosen []string
	for len(chosen) < count && len(nominees) > 0 {
		end := 1
		for end < len(nominees) && nominees[end].tier == nominees[0].tier {
			end++
		}
		chosen = append(chosen, acrossZones(nominees[:end], count-len(chosen), inZone)...)
		nominees = nominees[end:]
	}
	slices.Sort(chosen)
	return strings.Join(chosen, " "), len(chosen)
}

// acrossZones takes up to count nominees, always from the zone that has the fewest so far.
func acrossZones(nominees []nominee, count int, inZone map[string]int) []string {
	type turn struct {
		nominee
		place int
	}
	turns, queued := make([]turn, len(nominees)), map[string]int{}
	for i, n := range nominees {
		turns[i] = turn{n, inZone[n.zone] + queued[n.zone]}
		queued[n.zone]++
	}
	slices.SortStableFunc(turns, func(a, b turn) int { return cmp.Compare(a.place, b.place) })
	var chosen []string
	for _, t := range turns[:min(count, len(turns))] {
		chosen = append(chosen, t.digest)
		inZone[t.zone]++
	}
	return chosen
}

// nominees returns the nodes that suit the latest template, best first, and how many of them are recorded.
func (l *ledger) nominees(recorded string) (nominees []nominee, kept int) {
	digests := strings.Fields(recorded)
	slices.Sort(digests)
	for _, node := range l.view.Nodes.In("") {
		e := l.entries[node.Name]
		if e == nil || e.verdict.sums.suitLatest == 0 {
			continue
		}
		n, s := nominee{digest: l.digest(node.Name), zone: node.Labels[corev1.LabelTopologyZone]}, &e.verdict.sums
		_, isKept := slices.BinarySearch(digests, n.digest)
		// A node whose pod is unwell may be dead or full, and would tell nothing about the release.
		for _, good := range [...]bool{isKept, s.latest > 0, s.superseded > 0, s.available > 0 || s.current == 0, s.suitStable > 0} {
			if n.tier *= 2; !good {
				n.tier++
			}
		}
		if nominees = append(nominees, n); isKept {
			kept++
		}
	}
	slices.SortFunc(nominees, func(a, b nominee) int { return cmp.Or(cmp.Compare(a.tier, b.tier), cmp.Compare(a.digest, b.digest)) })
	return nominees, kept
}

// noteProgress counts each new pod once, when it first becomes available, or one that flaps would put off the deadline for ever.
func (l *ledger) noteProgress(e *entry, now time.Time) {
	minReady := l.daemon.Spec.MinReadySeconds
	for _, pod := range e.pods {
		if pod.UID != e.credited && l.daemon.latest.made(pod) && pod.Available(time.Duration(minReady)*time.Second, now) {
			e.credited = pod.UID
			l.health.Note(pod, minReady)
		}
	}
}
