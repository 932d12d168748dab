package scheduling

import "github.com/muster-k8s/muster/scheduler"

// scratch holds buffers that all attempts reuse, so that choosing a node allocates nothing.
type scratch struct {
	// signatures is indexed by Node.Index. Only rankings use it.
	signatures []uint64
	// Only attempt.bestForNewRequests uses these. requestsScores is indexed by Node.Index.
	requestsScores []int32
	classes        []equivalenceClass
	// Only countedPods.compare uses these. surplus is indexed by Node.Index, and is all zeros between calls.
	surplus, involved []int32
	// candidates are the feasible nodes to choose from. ranks and scores are indexed like candidates.
	candidates []scheduler.Candidate
	ranks      []rank
	scores     []int64
}

func (s *scratch) clearCandidates() {
	s.candidates = s.candidates[:0]
	s.ranks = s.ranks[:0]
}

// feasibleNodes returns how many nodes the candidates stand for.
func (s *scratch) feasibleNodes() (count int) {
	for _, candidate := range s.candidates {
		count += candidate.Count
	}
	return count
}

// addCandidate adds a feasible node with its rank by the nodeScorers. The node represents a class of count nodes.
func (s *scratch) addCandidate(node *scheduler.Node, count int32, rank rank) {
	s.candidates = append(s.candidates, scheduler.Candidate{Node: node, Count: int(count)})
	s.ranks = append(s.ranks, rank)
}

// best adds the scorers' weighted scores to the candidates' ranks. It returns the node with the highest rank,
// or nil if there are no candidates.
func (s *scratch) best(scorers []weightedScorer) *scheduler.Node {
	if len(s.candidates) == 0 {
		return nil
	}
	if len(s.candidates) > 1 {
		s.scores = resized(s.scores, len(s.candidates))
		for i := range scorers {
			scorers[i].scoreAll(s.candidates, s.scores)
			for j, score := range s.scores {
				s.ranks[j] += rankOf(score*scorers[i].weight, 0)
			}
		}
	}
	best := 0
	for i := range s.candidates {
		if outranks(s.ranks[i], s.candidates[i].Node.Index, s.ranks[best], s.candidates[best].Node.Index) {
			best = i
		}
	}
	return s.candidates[best].Node
}
