package scheduling

import (
	"slices"

	"github.com/muster-k8s/muster/scheduler"
)

// shapePlugins is a profile's plugins, prepared for one shape.
type shapePlugins struct {
	profile *Profile
	shape   *scheduler.Shape

	// filters and scorers follow the profile's order. A plugin with nothing to say has nil.
	filters []scheduler.Filter
	scorers []scheduler.Scorer
	// preFilterRejections holds, in the same order as filters, a rejection of all nodes at once.
	preFilterRejections []*scheduler.Rejection

	// The same filters and scorers, sorted by how much of their work can be kept.
	nodeFilters      []scheduler.Filter
	crossNodeFilters []scheduler.Filter
	// nodeScorers give a node a score that depends on no other node.
	nodeScorers []weightedScorer
	// relativeScorers are the rest, of which normalizedLocal have raw scores that are fixed.
	relativeScorers       []weightedScorer
	normalizedNodeScorers []scheduler.Scorer
	trackers              []scheduler.Tracker
	// hasClusterScope is set if a plugin promises nothing, so that no two nodes count as alike.
	hasClusterScope bool
}

type weightedScorer struct {
	scheduler.Scorer
	weight     int64
	surveyor   scheduler.Surveyor
	normalizer scheduler.Normalizer
}

func newWeightedScorer(scorer scheduler.Scorer, weight int64) weightedScorer {
	weighted := weightedScorer{Scorer: scorer, weight: weight}
	weighted.surveyor, _ = scorer.(scheduler.Surveyor)
	weighted.normalizer, _ = scorer.(scheduler.Normalizer)
	return weighted
}

// newShapePlugins prepares the filters and, if asked, the scorers, and shows them every node.
func newShapePlugins(profile *Profile, shape *scheduler.Shape, nodes *nodeTable, withScorers bool) *shapePlugins {
	e := &shapePlugins{
		profile: profile, shape: shape,
		filters:             make([]scheduler.Filter, len(profile.Filters)),
		preFilterRejections: make([]*scheduler.Rejection, len(profile.Filters)),
	}
	if withScorers {
		e.scorers = make([]scheduler.Scorer, len(profile.Scorers))
	}
	e.prepare(nodes, func(scheduler.Plugin) bool { return true })
	for _, tracker := range e.trackers {
		for i := range nodes.nodes {
			tracker.Track(&nodes.nodes[i])
		}
	}
	return e
}

// refreshClusterScoped asks again the plugins whose answers cannot be kept from pod to pod.
func (e *shapePlugins) refreshClusterScoped(nodes *nodeTable) {
	if e.hasClusterScope {
		e.prepare(nodes, func(plugin scheduler.Plugin) bool { return scopeOf(plugin) == scheduler.ClusterScope })
	}
}

func (e *shapePlugins) prepare(nodes *nodeTable, ask func(scheduler.Plugin) bool) {
	*e = shapePlugins{profile: e.profile, shape: e.shape, filters: e.filters, scorers: e.scorers, preFilterRejections: e.preFilterRejections}
	for i, plugin := range e.profile.Filters {
		if ask(plugin) {
			e.filters[i], e.preFilterRejections[i] = plugin.PreFilter(e.shape, nodes)
		}
		e.addFilter(e.filters[i], scopeOf(plugin))
	}
	for i, plugin := range e.profile.Scorers[:len(e.scorers)] {
		if ask(plugin.ScorePlugin) {
			e.scorers[i] = plugin.PreScore(e.shape, nodes)
		}
		e.addScorer(e.scorers[i], plugin.Weight, scopeOf(plugin.ScorePlugin))
	}
}

func (e *shapePlugins) addFilter(filter scheduler.Filter, scope scheduler.Scope) {
	e.hasClusterScope = e.hasClusterScope || scope == scheduler.ClusterScope
	switch {
	case filter == nil:
	case scope == scheduler.NodeScope:
		e.nodeFilters = append(e.nodeFilters, filter)
	case scope == scheduler.DomainScope:
		e.trackers = append(e.trackers, filter.(scheduler.Tracker))
		fallthrough
	default:
		e.crossNodeFilters = append(e.crossNodeFilters, filter)
	}
}

func (e *shapePlugins) addScorer(scorer scheduler.Scorer, weight int64, scope scheduler.Scope) {
	e.hasClusterScope = e.hasClusterScope || scope == scheduler.ClusterScope
	if scorer == nil {
		return
	}
	weighted := newWeightedScorer(scorer, weight)
	switch {
	case scope == scheduler.NodeScope && weighted.normalizer == nil:
		e.nodeScorers = append(e.nodeScorers, weighted)
		return
	case scope == scheduler.NodeScope:
		e.normalizedNodeScorers = append(e.normalizedNodeScorers, scorer)
	case scope == scheduler.DomainScope:
		e.trackers = append(e.trackers, scorer.(scheduler.Tracker))
	}
	e.relativeScorers = append(e.relativeScorers, weighted)
}

func (e *shapePlugins) track(node *scheduler.Node) {
	for _, tracker := range e.trackers {
		tracker.Track(node)
	}
}

// rejectingPreFilter returns the first filter plugin that rules out every node, or -1.
func (e *shapePlugins) rejectingPreFilter() int {
	return slices.IndexFunc(e.preFilterRejections, func(r *scheduler.Rejection) bool { return r != nil })
}

// firstRejection returns the first filter plugin that rejects the node, and why.
func (e *shapePlugins) firstRejection(node *scheduler.Node) (plugin int, rejection *scheduler.Rejection) {
	for i, filter := range e.filters {
		if filter == nil {
			continue
		}
		if rejection := filter.Filter(node); rejection != nil {
			return i, rejection
		}
	}
	return -1, nil
}

func passes(filters []scheduler.Filter, node *scheduler.Node) bool {
	for _, filter := range filters {
		if filter.Filter(node) != nil {
			return false
		}
	}
	return true
}

func clampScore(score int64) int64 { return min(max(score, 0), scheduler.MaxScore) }

// scoreAll fills scores with the scorer's final, unweighted score for each candidate.
func (s *weightedScorer) scoreAll(candidates []scheduler.Candidate, scores []int64) {
	if s.surveyor != nil {
		s.surveyor.Survey(candidates)
	}
	for i, candidate := range candidates {
		scores[i] = s.Score(candidate.Node)
	}
	if s.normalizer != nil {
		s.normalizer.Normalize(scores)
	}
	for i, score := range scores {
		scores[i] = clampScore(score)
	}
}
