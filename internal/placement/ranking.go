package placement

import (
	"slices"

	"github.com/muster-k8s/muster/scheduler"
)

const none int32 = -1

// ranking sorts the nodes that pass a shape's node-scoped filters into classes.
// Every other plugin gives all nodes of a class the same answer, so a class's best
// node is the one with the highest fixed score, and placing a pod takes one look at
// each class, not at each node.
//
// A class is a pairing heap, which takes a node with a single comparison and sorts
// only when nodes leave. So a shape that is used once never pays for sorting.
type ranking struct {
	seats       []seat // by node index
	classes     []class
	bySignature map[uint64]int32
	vacant      []int32
	// recent spares most lookups in bySignature.
	recent [32]int32
}

// seat is a node's place in a heap. previous is its left sibling or, for a first child, its parent.
type seat struct {
	rank                         rank
	class, child, next, previous int32
}

type class struct {
	signature uint64
	best      int32
	size      int32
}

// rank is a score above a node's luck, so that comparing ranks breaks ties too.
type rank uint64

func rankOf(score int64, luck uint32) rank { return rank(score)<<32 | rank(luck) }

func outranks(a rank, nodeA int32, b rank, nodeB int32) bool {
	return a > b || a == b && nodeA < nodeB
}

// reset ranks every node, in the memory of whatever the ranking held before.
func (r *ranking) reset(e *evaluation, nodes *nodeTable) {
	r.seats = slices.Grow(r.seats[:0], len(nodes.nodes))[:len(nodes.nodes)]
	r.classes, r.vacant = r.classes[:0], r.vacant[:0]
	if r.bySignature == nil {
		r.bySignature = map[uint64]int32{}
	}
	clear(r.bySignature)
	for i := range nodes.nodes {
		r.seat(e, nodes, &nodes.nodes[i])
	}
}

// update ranks a node again after a change.
func (r *ranking) update(e *evaluation, nodes *nodeTable, node *scheduler.Node) {
	r.unseat(node.Index)
	r.seat(e, nodes, node)
}

func (r *ranking) seat(e *evaluation, nodes *nodeTable, node *scheduler.Node) {
	if !passes(e.localFilters, node) {
		r.seats[node.Index].class = none
		return
	}
	var score int64
	for i := range e.fixedScorers {
		score += e.fixedScorers[i].weight * inRange(e.fixedScorers[i].Score(node))
	}
	var signature uint64
	if e.undeclared {
		signature = uint64(node.Index)
	} else {
		for _, scorer := range e.normalizedLocal {
			signature = Mix(signature, uint64(scorer.Score(node)))
		}
		for _, tracker := range e.trackers {
			signature = Mix(signature, tracker.Class(node))
		}
	}
	number := r.classFor(signature)
	r.seats[node.Index] = seat{rankOf(score, nodes.extra[node.Index].luck), number, none, none, none}
	c := &r.classes[number]
	c.best = r.meld(c.best, node.Index)
	c.size++
}

func (r *ranking) classFor(signature uint64) int32 {
	recent := &r.recent[signature>>59]
	if int(*recent) < len(r.classes) && r.classes[*recent].signature == signature && r.classes[*recent].size > 0 {
		return *recent
	}
	number, found := r.bySignature[signature]
	if !found {
		if last := len(r.vacant) - 1; last >= 0 {
			number, r.vacant = r.vacant[last], r.vacant[:last]
		} else {
			number, r.classes = int32(len(r.classes)), append(r.classes, class{})
		}
		r.classes[number] = class{signature: signature, best: none}
		r.bySignature[signature] = number
	}
	*recent = number
	return number
}

func (r *ranking) unseat(node int32) {
	s := &r.seats[node]
	if s.class == none {
		return
	}
	c := &r.classes[s.class]
	children := r.meldSiblings(s.child)
	if c.best == node {
		c.best = children
	} else {
		if previous := &r.seats[s.previous]; previous.child == node {
			previous.child = s.next
		} else {
			previous.next = s.next
		}
		if s.next != none {
			r.seats[s.next].previous = s.previous
		}
		c.best = r.meld(c.best, children)
	}
	if c.size--; c.size == 0 {
		delete(r.bySignature, c.signature)
		r.vacant = append(r.vacant, s.class)
	}
}

// meld joins two heaps, and returns the new root. A root's sibling links mean nothing.
func (r *ranking) meld(a, b int32) int32 {
	if a == none || b == none {
		return max(a, b)
	}
	if outranks(r.seats[b].rank, b, r.seats[a].rank, a) {
		a, b = b, a
	}
	root, below := &r.seats[a], &r.seats[b]
	below.previous, below.next = a, root.child
	if root.child != none {
		r.seats[root.child].previous = b
	}
	root.child = b
	return a
}

// meldSiblings joins a list of heaps: in pairs from the left, then those from the right.
func (r *ranking) meldSiblings(first int32) int32 {
	pairs := none
	for first != none {
		second, rest := r.seats[first].next, none
		if second != none {
			rest = r.seats[second].next
		}
		pair := r.meld(first, second)
		r.seats[pair].next, pairs = pairs, pair
		first = rest
	}
	root := none
	for pairs != none {
		rest := r.seats[pairs].next
		root = r.meld(root, pairs)
		pairs = rest
	}
	return root
}

// scratch is the memory that picking a node reuses.
type scratch struct {
	candidates []scheduler.Candidate
	ranks      []rank
	scores     []int64
}

// pick returns the best feasible node, or nil.
func (r *ranking) pick(e *evaluation, nodes *nodeTable, s *scratch) *scheduler.Node {
	s.candidates, s.ranks = s.candidates[:0], s.ranks[:0]
	for _, c := range r.classes {
		if c.size > 0 && passes(e.sharedFilters, &nodes.nodes[c.best]) {
			s.candidates = append(s.candidates, scheduler.Candidate{Node: &nodes.nodes[c.best], Count: int(c.size)})
			s.ranks = append(s.ranks, r.seats[c.best].rank)
		}
	}
	return s.best(e.relativeScorers)
}

// best adds the scorers' scores to the candidates' ranks, and returns the highest.
func (s *scratch) best(scorers []weightedScorer) *scheduler.Node {
	if len(s.candidates) == 0 {
		return nil
	}
	if len(s.candidates) > 1 {
		s.scores = slices.Grow(s.scores[:0], len(s.candidates))[:len(s.candidates)]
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
