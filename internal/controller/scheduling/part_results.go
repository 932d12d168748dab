package scheduling

import "github.com/muster-k8s/muster/scheduler"

// partResults holds the filters and scorers of the plugins that read one PodPart, and what they have said of each node.
type partResults struct {
	*shapePlugins
	mode cacheMode
	// scores is indexed by Node.Index. It has unknown, infeasible, or one more than the sum of the nodeScorers' scores. It
	// is empty if the results are not worth keeping.
	scores []int32
	// signatures is indexed like scores, and has the signature of each feasible node: see evaluate. It is empty if all
	// nodes have the signature zero.
	signatures []uint64
	counted    countedPods

	// The results were correct at this nodeTable.epoch, this stamp and this position in the change log.
	epoch, stamp, logPosition uint64
	// build is different after every rebuild, so that a cacheEntry can tell that its filters are no longer these.
	build uint64
	// consistent is as in cacheEntry.
	consistent bool
}

const (
	unknown    int32 = 0
	infeasible int32 = -1
)

func (r *partResults) canCatchUp(nodes *nodeTable, stamp uint64) bool {
	return r.consistent && r.epoch == nodes.epoch && r.stamp == stamp
}

// rebuild prepares the part's plugins for a shape. It reuses the memory of the results, which may have served another.
func (r *partResults) rebuild(part PodPart, key cacheKey, profile *Profile, nodes *nodeTable, s *scratch) {
	r.mode = key.mode
	r.shapePlugins = emptyShapePlugins(profile, key.shape, key.mode != pinned)
	r.prepare(nodes, func(plugin scheduler.Plugin) bool { return partOf(plugin) == part })
	r.hasClusterScope = r.hasClusterScope && part == AllButRequests // Only that part has such plugins.
	r.counted.start(r.shapePlugins, nodes, s)

	r.scores = r.scores[:0]
	r.signatures = r.signatures[:0]
	// A sample seldom meets the same node twice, except with the parts that many workloads have in common.
	if key.mode == pinned || key.mode == sampled && part == AllButRequests {
		return
	}
	r.scores = resized(r.scores, len(nodes.nodes))
	clear(r.scores)
	if r.hasClusterScope || len(r.normalizedNodeScorers)+len(r.trackers) > 0 {
		r.signatures = resized(r.signatures, len(nodes.nodes))
	}
}

// catchUp takes in the nodes that have changed since the results were last used.
func (r *partResults) catchUp(nodes *nodeTable, s *scratch) {
	r.refreshClusterScoped(nodes)
	r.counted.catchUp(r.shapePlugins, nodes, r.logPosition, s)
	if len(r.scores) == 0 {
		return
	}
	if nodes.logEnd()-r.logPosition > uint64(len(r.scores)) {
		clear(r.scores)
		return
	}
	for _, node := range nodes.logSince(r.logPosition) {
		r.scores[node] = unknown
	}
}

// resultOf is evaluate for a node's index, using and keeping earlier results. It may be called from several goroutines at
// once, for different nodes.
func (r *partResults) resultOf(nodes *nodeTable, node int32) (score int32, signature uint64) {
	if len(r.scores) == 0 {
		return r.evaluate(&nodes.nodes[node])
	}
	if r.scores[node] == unknown {
		score, signature = r.evaluate(&nodes.nodes[node])
		r.scores[node] = score
		if score != infeasible {
			r.scores[node]++
		}
		if len(r.signatures) > 0 {
			r.signatures[node] = signature
		}
		return score, signature
	}
	if len(r.signatures) > 0 {
		signature = r.signatures[node]
	}
	return max(r.scores[node]-1, infeasible), signature
}

// evaluate filters and scores a node with the NodeScope plugins. The score is infeasible if a filter rejects the node. The
// signature is a hash of everything by which the other plugins can tell nodes apart. Only a ranking needs to know that
// of the trackers.
func (r *partResults) evaluate(node *scheduler.Node) (score int32, signature uint64) {
	if !passes(r.nodeFilters, node) {
		return infeasible, 0
	}
	score = int32(r.nodeScore(node))
	if r.hasClusterScope {
		return score, uint64(node.Index)
	}
	for _, scorer := range r.normalizedNodeScorers {
		signature = Mix(signature, uint64(scorer.Score(node)))
	}
	if r.mode == ranked {
		for _, tracker := range r.trackers {
			signature = Mix(signature, tracker.Class(node))
		}
	}
	return score, signature
}
