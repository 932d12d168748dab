package plan

import (
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

const (
	// noZone is shown as the zone of a node that has no zone label.
	noZone = "(none)"
	// maxSamples limits the points in a workload's chart.
	maxSamples = 256
	// maxNames limits the names in a workload's lists of evicted and preempted pods.
	maxNames = 20
)

// workloadStats holds the figures of one workload in one simulation.
type workloadStats struct {
	ref cluster.Ref
	// owners has the references by which the pods name their controller, if the workload is known only by its pods.
	owners []metav1.OwnerReference

	// medianTimeToReady is that of the workload's ready pods in the snapshot. It is zero if it is not known.
	medianTimeToReady time.Duration
	// timeToReady is the estimate for the pod that started last. It is nil if no pod has had to start.
	timeToReady *TimeToReady

	// inManifests is set if the scenario has a manifest for the workload.
	inManifests bool
	// edited is set if that manifest creates the workload, or changes its spec or its rollout annotations.
	edited bool
	// deleted is set if the scenario deletes the workload, and does not create it again.
	deleted bool
	// targeted is set if the change loses or drains a node under one of its pods, or has an autoscaler resize it.
	targeted bool
	// onLostNodes counts its pods on the nodes that the change loses. stoppedByChoice is set once one of its other pods
	// has been deleted or evicted.
	onLostNodes     int
	stoppedByChoice bool
	// adopted is set for a pod or a ReplicaSet that has become part of another workload.
	adopted bool

	// These fields count the active pods at the current time.
	pods, ready, available int
	requests               Requests
	// zones leaves out the pods on lost nodes.
	zones map[string]int
	// revisions has each result of revisionOf, in the order in which they were first seen.
	revisions []string
	// byRevision counts the available pods of each of those revisions.
	byRevision []int

	// These fields describe the moment before the change. They are zero for a new workload.
	before         standing
	zonesBefore    map[string]int
	startAvailable int
	startReady     int
	startPods      int
	// countedElsewhere is the result of workloadIndex.countsElsewhere.
	countedElsewhere bool
	// alreadyBroken is set if the workload was stuck or paused, and so would not have recovered by itself.
	alreadyBroken bool

	// These fields cover the time since the change.
	minAvailable       int
	minReady           int
	peakPods           int
	peakRequests       Requests
	preempted, evicted disruptions
	// lastRemoval is what last took a ready pod away, up to the moment at which the workload drops to none.
	lastRemoval removal
	// lastChange is when the counts last changed, or the rollout reached a milestone. It is zero if neither has.
	lastChange time.Time
	// milestones are the entries that the workload's rollout adds to the timeline.
	milestones []Moment
	// lostDaemons counts the pods that a DaemonSet had on the lost nodes. It is zero for any other workload.
	lostDaemons struct{ pods, ready, available int }
	// refusal is the API server's answer to the last replacement that it refused to the podReplacer, or "".
	refusal string
	// missingConfig names a deleted ConfigMap or Secret for which one of its new pods waits, or is "".
	missingConfig string

	samples []sample
	// lowest is byRevision at the moment with the fewest available pods since the last sample, or nil.
	lowest []int
	// unsampled is set if the counts have changed since the last sample.
	unsampled bool
}

// clone copies the stats of the moment before the change.
func (w *workloadStats) clone() *workloadStats {
	cloned := *w
	cloned.owners = slices.Clone(w.owners)
	cloned.requests = w.requests.clone()
	cloned.zones = maps.Clone(w.zones)
	cloned.revisions = slices.Clone(w.revisions)
	cloned.byRevision = slices.Clone(w.byRevision)
	cloned.peakRequests = w.peakRequests.clone()
	cloned.samples = slices.Clone(w.samples)
	return &cloned
}

// sample is one point in a workload's chart. Its counts hold until the next sample.
type sample struct {
	seconds float64
	// byRevision counts the available pods of each revision. Revisions that appeared later are missing.
	byRevision []int
	// pods counts all the active pods.
	pods int
}

func sum(counts []int) (total int) {
	for _, count := range counts {
		total += count
	}
	return total
}

// disruptions records the pods of a workload that were evicted, or those that were preempted.
type disruptions struct {
	count int
	// names has the first maxNames pods.
	names []string
	// first is the time of the first disruption.
	first time.Time
}

func (d *disruptions) add(name string, at time.Time) {
	d.count++
	if d.count > maxNames {
		return
	}
	d.names = append(d.names, name)
	d.first = effect.Earliest(d.first, at)
}

// addTotals adds the count and the first time of other, but not its names.
func (d *disruptions) addTotals(other disruptions) {
	d.count += other.count
	d.first = effect.Earliest(d.first, other.first)
}

// revisionIndex returns the position of a revision in revisions and byRevision, and adds it if it is new.
func (w *workloadStats) revisionIndex(name string) int {
	if i := slices.Index(w.revisions, name); i >= 0 {
		return i
	}
	w.revisions = append(w.revisions, name)
	w.byRevision = append(w.byRevision, 0)
	return len(w.revisions) - 1
}

// count adds a pod to the current counts if sign is +1, and removes it if sign is -1.
func (w *workloadStats) count(pod *podState, sign int) {
	if !pod.active {
		return
	}
	w.pods += sign
	w.requests.addTimes(pod.requests, int64(sign))
	if pod.zone != "" && !pod.lost {
		w.zones[pod.zone] += sign
		if w.zones[pod.zone] == 0 {
			delete(w.zones, pod.zone)
		}
	}
	if pod.ready {
		w.ready += sign
	}
	if pod.available {
		w.available += sign
		w.byRevision[pod.revision] += sign
	}
}

// countLoss records that a pod's node is lost. It must be called before the pod becomes unavailable.
func (w *workloadStats) countLoss(pod *podState) {
	if !pod.active {
		return
	}
	w.targeted = true
	w.onLostNodes++
	if w.isDaemonSet() {
		w.lostDaemons.pods++
		w.lostDaemons.ready += int(workload.CountIf(pod.ready))
		w.lostDaemons.available += int(workload.CountIf(pod.available))
	}
}

// start makes the current counts the starting figures. It discards the extremes that were recorded while the
// existing pods were counted one by one.
func (w *workloadStats) start() {
	w.zonesBefore = maps.Clone(w.zones)
	w.startAvailable = w.available
	w.minAvailable = w.available
	w.startReady = w.ready
	w.minReady = w.ready
	w.peakPods = w.pods
	w.startPods = w.pods
	w.peakRequests = w.requests.clone()
	w.lastChange = time.Time{}
	w.lowest = nil
	w.unsampled = false
	w.takeSample(0)
}

func (w *workloadStats) recordExtremes() {
	w.minAvailable = min(w.minAvailable, w.available)
	w.peakPods = max(w.peakPods, w.pods)
	w.peakRequests.raiseTo(w.requests)
	if w.lowest == nil || w.available < sum(w.lowest) {
		w.lowest = slices.Clone(w.byRevision)
	}
}

// dropsToNone reports whether the workload loses every available pod or every Ready pod, having had some. A pod that
// is Ready and still within minReadySeconds already gets requests. A DaemonSet's pods on lost nodes served only
// those nodes, so they do not count.
func (w *workloadStats) dropsToNone() bool {
	return w.startAvailable > w.lostDaemons.available && w.minAvailable == 0 || w.startReady > w.lostDaemons.ready && w.minReady == 0
}

// takeSample adds the current counts to the chart, at the given number of seconds after the change.
func (w *workloadStats) takeSample(at float64) {
	if len(w.samples) == 0 && w.unsampled {
		// The change created the workload, so its chart starts with no pods.
		w.samples = []sample{{}}
	}
	if lowest := sum(w.lowest); w.lowest != nil && lowest < w.available && lowest == w.minAvailable {
		// Availability fell to its minimum and recovered without time passing. The chart must still show it.
		w.samples = append(w.samples, sample{seconds: at, byRevision: w.lowest, pods: w.pods})
	}
	w.samples = append(w.samples, sample{seconds: at, byRevision: slices.Clone(w.byRevision), pods: w.pods})
	w.lowest = nil
	w.unsampled = false
	if len(w.samples) > maxSamples {
		w.samples = downsample(w.samples)
	}
}

// downsample halves a chart. It keeps the first and the last sample, and from each pair between them the one with
// fewer available pods, so that the lowest point survives.
func downsample(samples []sample) []sample {
	byAvailable := func(a, b sample) int { return sum(a.byRevision) - sum(b.byRevision) }
	last := len(samples) - 1
	kept := []sample{samples[0]}
	for pair := range slices.Chunk(samples[1:last], 2) {
		kept = append(kept, slices.MinFunc(pair, byAvailable))
	}
	return append(kept, samples[last])
}
