package scheduling

import (
	"slices"

	"github.com/muster-k8s/muster/scheduler"
)

// evaluation is a profile's plugins, prepared for one shape.
type evaluation struct {
	profile *Profile
	shape   *scheduler.Shape

	// filters and scorers follow the profile's order. A plugin with nothing to say has nil.
	filters []scheduler.Filter
	scorers []scheduler.Scorer
	// refusals holds, in the same order as filters, a rejection of all nodes at once.
	refusals []*scheduler.Rejection

	// The same filters and scorers, sorted by how much of their work can be kept.
	localFilters  []scheduler.Filter
	sharedFilters []scheduler.Filter
	// fixedScorers give a node a score that depends on no other node.
	fixedScorers []weightedScorer
	// relativeScorers are the rest, of which normalizedLocal have raw scores that are fixed.
	relativeScorers []weightedScorer
	normalizedLocal []scheduler.Scorer
	trackers        []scheduler.Tracker
	// undeclared is set if a plugin promises nothing, so that no two nodes count as alike.
	undeclared bool
}

type weightedScorer struct {
	scheduler.Scorer
	weight     int64
	surveyor   scheduler.Surveyor
	normalizer scheduler.Normalizer
}

func weigh(scorer scheduler.Scorer, weight int64) weightedScorer {
	weighted := weightedScorer{Scorer: scorer, weight: weight}
	weighted.surveyor, _ = scorer.(scheduler.Surveyor)
	weighted.normalizer, _ = scorer.(scheduler.Normalizer)
	return weighted
}

// evaluate prepares the filters and, if asked, the scorers, and shows them every node.
func evaluate(profile *Profile, shape *scheduler.Shape, nodes *nodeTable, withScorers bool) *evaluation {
	e := &evaluation{
		profile: profile, shape: shape,
		filters:  make([]scheduler.Filter, len(profile.Filters)),
		refusals: make([]*scheduler.Rejection, len(profile.Filters)),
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

// refresh asks again the plugins whose answers cannot be kept from pod to pod.
func (e *evaluation) refresh(nodes *nodeTable) {
	if e.undeclared {
		e.prepare(nodes, func(plugin scheduler.Plugin) bool { return scopeOf(plugin) == scheduler.ClusterScope })
	}
}

func (e *evaluation) prepare(nodes *nodeTable, ask func(scheduler.Plugin) bool) {
	*e = evaluation{profile: e.profile, shape: e.shape, filters: e.filters, scorers: e.scorers, refusals: e.refusals}
	for i, plugin := range e.profile.Filters {
		if ask(plugin) {
			e.filters[i], e.refusals[i] = plugin.PreFilter(e.shape, nodes)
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

func (e *evaluation) addFilter(filter scheduler.Filter, scope scheduler.Scope) {
	e.undeclared = e.undeclared || scope == scheduler.ClusterScope
	switch {
	case filter == nil:
	case scope == scheduler.NodeScope:
		e.localFilters = append(e.localFilters, filter)
	case scope == scheduler.DomainScope:
		e.trackers = append(e.trackers, filter.(scheduler.Tracker))
		fallthrough
	default:
		e.sharedFilters = append(e.sharedFilters, filter)
	}
}

func (e *evaluation) addScorer(scorer scheduler.Scorer, weight int64, scope scheduler.Scope) {
	e.undeclared = e.undeclared || scope == scheduler.ClusterScope
	if scorer == nil {
		return
	}
	weighted := weigh(scorer, weight)
	switch {
	case scope == scheduler.NodeScope && weighted.normalizer == nil:
		e.fixedScorers = append(e.fixedScorers, weighted)
		return
	case scope == scheduler.NodeScope:
		e.normalizedLocal = append(e.normalizedLocal, scorer)
	case scope == scheduler.DomainScope:
		e.trackers = append(e.trackers, scorer.(scheduler.Tracker))
	}
	e.relativeScorers = append(e.relativeScorers, weighted)
}

func (e *evaluation) track(node *scheduler.Node) {
	for _, tracker := range e.trackers {
		tracker.Track(node)
	}
}

// refusal returns the first filter plugin that rules out every node, or -1.
func (e *evaluation) refusal() int {
	return slices.IndexFunc(e.refusals, func(r *scheduler.Rejection) bool { return r != nil })
}

// firstRejection returns the first filter plugin that rejects the node, and why.
func (e *evaluation) firstRejection(node *scheduler.Node) (plugin int, rejection *scheduler.Rejection) {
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

func inRange(score int64) int64 { return min(max(score, 0), scheduler.MaxScore) }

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
		scores[i] = inRange(score)
	}
}
