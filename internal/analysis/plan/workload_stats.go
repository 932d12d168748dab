package plan

import (
	"maps"
	"slices"
	"time"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

const (
	noZone = "(none)"
	// maxSamples bounds a workload's history, and maxNames its lists of pods.
	maxSamples = 256
	maxNames   = 20
)

// workloadStats is the figures of one workload.
type workloadStats struct {
	ref cluster.Ref
	// inManifests is set if it is in the manifests, edited if they change it, and dryRunPassed if the cluster's API server admitted that.
	inManifests, edited, dryRunPassed bool
	medianTimeToReady                 time.Duration
	timeToReady                       *TimeToReady

	pods, available int
	requests        Requests
	zones           map[string]int
	revisions       []string
	// byRevision counts the available pods of each.
	byRevision []int

	before             health
	zonesBefore        map[string]int
	startAvailable     int
	minAvailable       int
	peakPods           int
	peakRequests       Requests
	preempted, evicted disruptions
	alreadyBroken      bool
	// lastChange is zero if the change has not touched it.
	lastChange time.Time
	samples    []sample
	// lowest is byRevision at the worst moment since the last sample.
	lowest    []int
	unsampled bool
}

// sample is the available pods of each revision, from some time on.
type sample struct {
	seconds    float64
	byRevision []int
	pods       int
}

func total(counts []int) (sum int) {
	for _, count := range counts {
		sum += count
	}
	return sum
}

type disruptions struct {
	count int
	names []string
	first time.Time
}

func (o *disruptions) add(name string, at time.Time) {
	if o.count++; o.count <= maxNames {
		o.names, o.first = append(o.names, name), effect.Earliest(o.first, at)
	}
}

func (w *workloadStats) revisionIndex(name string) int {
	i := slices.Index(w.revisions, name)
	if i < 0 {
		i, w.revisions, w.byRevision = len(w.revisions), append(w.revisions, name), append(w.byRevision, 0)
	}
	return i
}

func (w *workloadStats) count(s *podState, sign int) {
	if !s.active {
		return
	}
	w.pods += sign
	w.requests.MilliCPU += int64(sign) * s.requests.MilliCPU
	w.requests.Memory += int64(sign) * s.requests.Memory
	if s.zone != "" && !s.lost {
		if w.zones[s.zone] += sign; w.zones[s.zone] == 0 {
			delete(w.zones, s.zone)
		}
	}
	if s.available {
		w.available += sign
		w.byRevision[s.revision] += sign
	}
}

func (w *workloadStats) start() {
	w.zonesBefore, w.startAvailable = maps.Clone(w.zones), w.available
	w.minAvailable, w.peakPods, w.peakRequests = w.available, w.pods, w.requests
	w.lastChange, w.lowest, w.unsampled = time.Time{}, nil, false
	w.takeSample(0)
}

func (w *workloadStats) recordExtremes() {
	w.minAvailable, w.peakPods = min(w.minAvailable, w.available), max(w.peakPods, w.pods)
	w.peakRequests = Requests{max(w.peakRequests.MilliCPU, w.requests.MilliCPU), max(w.peakRequests.Memory, w.requests.Memory)}
	if w.lowest == nil || w.available < total(w.lowest) {
		w.lowest = slices.Clone(w.byRevision)
	}
}

func (w *workloadStats) takeSample(seconds float64) {
	if len(w.samples) == 0 && w.unsampled {
		w.samples = []sample{{}} // it is new
	}
	if w.lowest != nil && total(w.lowest) < w.available && total(w.lowest) == w.minAvailable {
		w.samples = append(w.samples, sample{seconds, w.lowest, w.pods}) // a dip within the instant
	}
	w.samples, w.lowest, w.unsampled = append(w.samples, sample{seconds, slices.Clone(w.byRevision), w.pods}), nil, false
	if len(w.samples) <= maxSamples {
		return
	}
	// Of each two, the lower stays, and so do the first and the last.
	thinned := w.samples[:1:1]
	for pair := range slices.Chunk(w.samples[1:len(w.samples)-1], 2) {
		thinned = append(thinned, slices.MinFunc(pair, func(a, b sample) int { return total(a.byRevision) - total(b.byRevision) }))
	}
	thinned = append(thinned, w.samples[len(w.samples)-1])
	w.samples = thinned
}
