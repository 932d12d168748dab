package scheduling

import "github.com/muster-k8s/muster/scheduler"

// Where a vertical autoscaler or a batch system sets requests, each pod may have its own. Results for such a pod would never
// be used again, and would push useful ones out of the cache. So the first pod with some requests uses a ranking by its other
// parts, which it shares with similar pods, and the results for its requests are not kept.

// recentRequests remembers the requests of recent shapes.
type recentRequests struct{ keys lru[partKey, struct{}] }

// noteRequests reports whether the requests are new. From then on they are not.
func (r *recentRequests) noteRequests(key partKey) bool {
	_, found := r.keys.use(key, cacheSize, nil)
	return !found
}

// prepareNewRequests returns the plugins of the part Requests, with no results.
func prepareNewRequests(shape *scheduler.Shape, profile *Profile, nodes *nodeTable) *partResults {
	plugins := emptyShapePlugins(profile, shape, true)
	plugins.prepare(nodes, func(plugin scheduler.Plugin) bool { return partOf(plugin) == Requests })
	return &partResults{shapePlugins: plugins}
}

// The requests for fewer nodes than this are scored before another core has woken up.
const minNodesForParallelRequests = 10_000

// bestForNewRequests is ranking.bestNode for an entry whose ranking leaves out the part Requests.
func (a attempt) bestForNewRequests() *scheduler.Node {
	s := &a.scratch
	nodes := a.nodes.nodes
	s.requestsScores = resized(s.requestsScores, len(nodes))
	scores := s.requestsScores
	requests := a.parts[Requests]
	scoreRange := func(from, to int) {
		for ; from < to; from += nodesPerStep {
			end := min(from+nodesPerStep, to)
			requests.filterAndScore(nodes[from:end], a.nodes.usage[from:end], scores[from:end])
		}
	}
	if len(nodes) < minNodesForParallelRequests {
		scoreRange(0, len(nodes))
	} else {
		a.nodes.inParallel(scoreRange)
	}

	s.classes = resized(s.classes, len(a.ranking.classes))
	classes := s.classes
	clear(classes)
	ranks, classOf := a.ranking.ranks[:len(scores)], a.ranking.classOf[:len(scores)]
	for i, score := range scores {
		if score < 0 || classOf[i] == none {
			continue
		}
		class := &classes[classOf[i]]
		if rank := ranks[i] + rankOf(int64(score-1), 0); rank > class.bestRank || class.size == 0 {
			class.best = int32(i)
			class.bestRank = rank
		}
		class.size++
	}
	return bestOfClasses(classes, a.shapePlugins, a.nodes, s)
}
