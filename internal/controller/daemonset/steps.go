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
func (l *nodeStatusCache) digest(node string) string {
	sum := sha256.Sum256([]byte(l.set.Namespace + "/" + l.set.Name + "/" + node))
	return base64.RawURLEncoding.EncodeToString(sum[:6])
}

// templateFor returns the template that a node is judged by.
func (l *nodeStatusCache) templateFor(e *nodeEntry) *template {
	latest := l.set.latest
	if l.goal.All || len(l.canaries) > 0 && l.canaries[l.digest(e.node)] {
		return latest
	}
	// A canary whose node has been tainted stays, since no stable pod could take its place.
	if !l.goal.Aborted && slices.ContainsFunc(e.pods, latest.matchesPod) && l.set.stable.eligibilityOf(l.view.Node(e.node)) == keepsExistingPod {
		return latest
	}
	return l.set.stable
}

// setGoal has every node judged again, if the goal is a new one.
func (l *nodeStatusCache) setGoal(goal rollout.Goal) {
	same := goal.All == l.goal.All && goal.Canaries == l.goal.Canaries && goal.Aborted == l.goal.Aborted
	if l.goal = goal; same {
		return
	}
	l.canaries = map[string]bool{}
	for digest := range strings.FieldsSeq(goal.Canaries) {
		l.canaries[digest] = true
	}
	l.invalidateAll()
}

// advance moves the daemon through its steps, and reports whether its goal is recorded.
func (l *nodeStatusCache) advance(d *effect.Decision, steps *rollout.Rollout, now time.Time) bool {
	s := &l.totals
	f := rollout.Facts{
		Total: int(cmp.Or(s.eligibleForStable, s.eligibleForLatest)), Reach: int(s.eligibleForLatest), Wanted: int(s.desired),
		Latest: int(s.latest), Available: int(s.latestAvailable), Stable: int(s.stable), Superseded: int(s.superseded),
		Health:    rollout.Health{LastAvailable: l.health.LastAvailable},
		Unsettled: len(l.byAction[updateSupersededCanary])+len(l.byAction[updatePod]) > 0 && s.latest != s.desired,
		Finished:  s.latestAvailable == s.desired && s.desired == s.eligibleForLatest && s.stable+s.superseded == 0,
		OnDelete:  l.set.rollingUpdate == nil, Stranded: s.eligibleForLatest == 0 && s.eligibleForStable > 0, Pick: l.pickCanaries,
	}
	for pod := range l.troubled {
		f.Health.Note(pod, l.set.Spec.MinReadySeconds)
	}
	return steps.Advance(d, f, now)
}

// canaryCandidate is a node that could be a canary.
type canaryCandidate struct {
	digest, zone string
	// tier puts the better choices first.
	tier int
}

// pickCanaries is a rollout.Picker. It spreads the canaries over the zones.
func (l *nodeStatusCache) pickCanaries(recorded string, least, most int) (string, int) {
	if count := len(l.canaries); recorded == l.goal.Canaries && !l.goal.All && count == int(l.totals.canaries) && least <= count && count <= most {
		return recorded, count
	}
	nominees, kept := l.canaryCandidates(recorded)
	count := min(max(kept, least), most)
	inZone := map[string]int{}
	var chosen []string
	for len(chosen) < count && len(nominees) > 0 {
		end := 1
		for end < len(nominees) && nominees[end].tier == nominees[0].tier {
			end++
		}
		chosen = append(chosen, spreadAcrossZones(nominees[:end], count-len(chosen), inZone)...)
		nominees = nominees[end:]
	}
	slices.Sort(chosen)
	return strings.Join(chosen, " "), len(chosen)
}

// spreadAcrossZones takes up to count nominees, always from the zone that has the fewest so far.
func spreadAcrossZones(nominees []canaryCandidate, count int, inZone map[string]int) []string {
	type turn struct {
		canaryCandidate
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

// canaryCandidates returns the nodes that suit the latest template, best first, and how many of them are recorded.
func (l *nodeStatusCache) canaryCandidates(recorded string) (nominees []canaryCandidate, kept int) {
	digests := strings.Fields(recorded)
	slices.Sort(digests)
	for _, node := range l.view.Nodes.In("") {
		e := l.entries[node.Name]
		if e == nil || e.status.counts.eligibleForLatest == 0 {
			continue
		}
		n, s := canaryCandidate{digest: l.digest(node.Name), zone: node.Labels[corev1.LabelTopologyZone]}, &e.status.counts
		_, isKept := slices.BinarySearch(digests, n.digest)
		// A node whose pod is unwell may be dead or full, and would tell nothing about the release.
		for _, good := range [...]bool{isKept, s.latest > 0, s.superseded > 0, s.available > 0 || s.current == 0, s.eligibleForStable > 0} {
			if n.tier *= 2; !good {
				n.tier++
			}
		}
		if nominees = append(nominees, n); isKept {
			kept++
		}
	}
	slices.SortFunc(nominees, func(a, b canaryCandidate) int {
		return cmp.Or(cmp.Compare(a.tier, b.tier), cmp.Compare(a.digest, b.digest))
	})
	return nominees, kept
}

// recordProgress counts each new pod once, when it first becomes available, or one that flaps would put off the deadline for ever.
func (l *nodeStatusCache) recordProgress(e *nodeEntry, now time.Time) {
	minReady := l.set.Spec.MinReadySeconds
	for _, pod := range e.pods {
		if pod.UID != e.lastAvailablePod && l.set.latest.matchesPod(pod) && pod.Available(time.Duration(minReady)*time.Second, now) {
			e.lastAvailablePod = pod.UID
			l.health.Note(pod, minReady)
		}
	}
}
