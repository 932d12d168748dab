package scheduling

import (
	"slices"

	"github.com/muster-k8s/muster/scheduler"
)

const none int32 = -1

// ranking sorts the nodes that pass a shape's node-scoped filters into classes.
// Every other plugin gives all nodes of a class the same answer, so a class's best
// node is the one with the highest fixed score, and placing a pod asks the plugins
// about each class, not about each node.
type ranking struct {
	// These two are by node index. A node that fails a filter is in no class.
	ranks   []rank
	classOf []int32

	classes     []equivalenceClass
	bySignature map[uint64]int32
	freeClasses []int32
	// recent spares most lookups in bySignature.
	recent [32]int32
}

type equivalenceClass struct {
	signature uint64
	size      int32
	// best is none from when the best node changes until the next search. A search is a
	// plain pass over the ranks, which at these sizes beats keeping a heap in order.
	best     int32
	bestRank rank
}

// rank is a score above a node's luck, so that comparing ranks breaks ties too.
type rank uint64

func rankOf(score int64, luck uint32) rank { return rank(score)<<32 | rank(luck) }

func outranks(a rank, nodeA int32, b rank, nodeB int32) bool {
	return a > b || a == b && nodeA < nodeB
}

func resized[T any](slice []T, length int) []T { return slices.Grow(slice[:0], length)[:length] }

// reset ranks every node, in the memory of whatever the ranking held before.
func (r *ranking) reset(e *shapePlugins, nodes *nodeTable, s *scratch) {
	count := len(nodes.nodes)
	r.ranks, r.classOf, s.signatures = resized(r.ranks, count), resized(r.classOf, count), resized(s.signatures, count)
	r.classes, r.freeClasses = r.classes[:0], r.freeClasses[:0]
	if r.bySignature == nil {
		r.bySignature = map[uint64]int32{}
	}
	clear(r.bySignature)
	// Each node is judged on its own, so the result is the same however they are divided.
	nodes.inParallel(func(from, to int) {
		for i := from; i < to; i++ {
			s.signatures[i] = r.rankNode(e, nodes, &nodes.nodes[i])
		}
	})
	for i, signature := range s.signatures {
		r.addToClass(int32(i), signature)
	}
}

// update ranks a node again after a change.
func (r *ranking) update(e *shapePlugins, nodes *nodeTable, node *scheduler.Node) {
	r.removeFromClass(node.Index)
	r.addToClass(node.Index, r.rankNode(e, nodes, node))
}

// rankNode sets the node's rank, or that it is in no class, and returns its class's signature.
func (r *ranking) rankNode(e *shapePlugins, nodes *nodeTable, node *scheduler.Node) (signature uint64) {
	if !passes(e.nodeFilters, node) {
		r.classOf[node.Index] = none
		return 0
	}
	r.ranks[node.Index], r.classOf[node.Index] = e.nodeRank(nodes, node), 0
	if e.hasClusterScope {
		return uint64(node.Index)
	}
	for _, scorer := range e.normalizedNodeScorers {
		signature = Mix(signature, uint64(scorer.Score(node)))
	}
	for _, tracker := range e.trackers {
		signature = Mix(signature, tracker.Class(node))
	}
	return signature
}

func (r *ranking) addToClass(node int32, signature uint64) {
	if r.classOf[node] == none {
		return
	}
	number := r.recent[signature>>59]
	if int(number) >= len(r.classes) || r.classes[number].signature != signature || r.classes[number].size == 0 {
		number = r.classFor(signature)
	}
	c := &r.classes[number]
	if c.size == 0 || c.best != none && outranks(r.ranks[node], node, c.bestRank, c.best) {
		c.best, c.bestRank = node, r.ranks[node]
	}
	r.classOf[node] = number
	c.size++
}

func (r *ranking) classFor(signature uint64) int32 {
	number, found := r.bySignature[signature]
	if !found {
		if last := len(r.freeClasses) - 1; last >= 0 {
			number, r.freeClasses = r.freeClasses[last], r.freeClasses[:last]
		} else {
			number, r.classes = int32(len(r.classes)), append(r.classes, equivalenceClass{})
		}
		r.classes[number], r.bySignature[signature] = equivalenceClass{signature: signature}, number
	}
	r.recent[signature>>59] = number
	return number
}

// removeFromClass takes a node out of its class.
func (r *ranking) removeFromClass(node int32) {
	number := r.classOf[node]
	if number == none {
		return
	}
	c := &r.classes[number]
	if r.classOf[node] = none; c.best == node {
		c.best = none
	}
	if c.size--; c.size == 0 {
		delete(r.bySignature, c.signature)
		r.freeClasses = append(r.freeClasses, number)
	}
}

// findBest gives every class its best node again.
func (r *ranking) findBest() {
	lost, count := none, 0
	for i, c := range r.classes {
		if c.size > 0 && c.best == none {
			lost, count = int32(i), count+1
		}
	}
	switch count {
	case 0:
	case 1:
		r.findBestOf(lost)
	default:
		for i := range r.classes {
			r.classes[i].best = none
		}
		for i, number := range r.classOf {
			if number == none {
				continue
			}
			if c := &r.classes[number]; r.ranks[i] > c.bestRank || c.best == none {
				c.best, c.bestRank = int32(i), r.ranks[i]
			}
		}
	}
}

// findBestOf is the usual case, after one pod of the shape has been placed.
func (r *ranking) findBestOf(number int32) {
	best := slices.Index(r.classOf, number)
	classOf, highest := r.classOf[:len(r.ranks)], r.ranks[best]
	for i, rank := range r.ranks {
		if rank > highest && classOf[i] == number {
			best, highest = i, rank
		}
	}
	r.classes[number].best, r.classes[number].bestRank = int32(best), highest
}

// scratch is the memory that ranking and picking reuse.
type scratch struct {
	signatures []uint64
	candidates []scheduler.Candidate
	ranks      []rank
	scores     []int64
}

func (s *scratch) addCandidate(node *scheduler.Node, count int32, rank rank) {
	s.candidates, s.ranks = append(s.candidates, scheduler.Candidate{Node: node, Count: int(count)}), append(s.ranks, rank)
}

// bestNode returns the best feasible node, or nil.
func (r *ranking) bestNode(e *shapePlugins, nodes *nodeTable, s *scratch) *scheduler.Node {
	r.findBest()
	s.candidates, s.ranks = s.candidates[:0], s.ranks[:0]
	for _, c := range r.classes {
		if c.size > 0 && passes(e.crossNodeFilters, &nodes.nodes[c.best]) {
			s.addCandidate(&nodes.nodes[c.best], c.size, c.bestRank)
		}
	}
	return s.best(e.relativeScorers)
}

// nodeRank is the part of a node's rank that depends on no other node.
func (e *shapePlugins) nodeRank(nodes *nodeTable, node *scheduler.Node) rank {
	var score int64
	for i := range e.nodeScorers {
		score += e.nodeScorers[i].weight * clampScore(e.nodeScorers[i].Score(node))
	}
	return rankOf(score, nodes.tieBreakers[node.Index])
}

// best adds the scorers' scores to the candidates' ranks, and returns the highest.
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
