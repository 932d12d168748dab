package scheduler

import (
	"hash/fnv"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// Selector is a label selector that is fast enough to run over all pods of a cluster. It checks a Bloom filter
// before it reads a pod's labels. It does not check namespaces.
//
// Create one with [NewSelector]: the zero value is not usable. It is safe for concurrent use.
type Selector struct {
	// required holds the labels that every matching pod must have.
	required labelBloom
	selector labels.Selector
	// requiredWords are the indexes of the non-zero words of required.
	requiredWords  []uint8
	requiredFolded uint64
}

// NewSelector returns a Selector that matches the same pods as the given selector. Only requirements for a single
// value, such as app=web, make it faster.
func NewSelector(selector labels.Selector) Selector {
	s := Selector{selector: selector}
	requirements, _ := selector.Requirements()
	for _, r := range requirements {
		values := r.ValuesUnsorted()
		op := r.Operator()
		requiresValue := op == selection.Equals || op == selection.DoubleEquals || op == selection.In
		if requiresValue && len(values) == 1 {
			s.required.addLabel(r.Key(), values[0])
		}
	}
	for i, word := range s.required {
		if word != 0 {
			s.requiredWords = append(s.requiredWords, uint8(i))
		}
	}
	s.requiredFolded = s.required.fold()
	return s
}

func (s *Selector) mayMatch(b *labelBloom) bool {
	for _, i := range s.requiredWords {
		if b[i]&s.required[i] != s.required[i] {
			return false
		}
	}
	return true
}

// Matches reports whether the selector matches the pod's labels.
func (s *Selector) Matches(pod *Shape) bool {
	return s.mayMatch(&pod.labelBloom) && s.selector.Matches(labels.Set(pod.Pod.Labels))
}

// MatchesResident is a faster [Selector.Matches], which rules out most pods without reading their shapes.
// The pod must be an element of [Node.Pods].
func (s *Selector) MatchesResident(pod *Resident) bool {
	return pod.foldedBloom&s.requiredFolded == s.requiredFolded && s.Matches(pod.Shape)
}

// MayMatchOn is a fast check for skipping nodes. If it returns false, no pod on the node matches. If it returns
// true, the pods must still be checked.
func (s *Selector) MayMatchOn(node *Node) bool { return s.mayMatch(&node.podsBloom) }

// labelBloom is a Bloom filter over labels. It rules out nearly every pod that a selector does not match, without
// a lookup in the pod's label map. It is wide enough to stay selective when it holds all the pods of a node.
type labelBloom [8]uint64

func bloomOf(set map[string]string) (all labelBloom) {
	for key, value := range set {
		all.addLabel(key, value)
	}
	return all
}

// addLabel sets three bits of one word. The top 3 bits of the hash choose the word, and the next 18 choose the
// bits.
func (b *labelBloom) addLabel(key, value string) {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(key + "=" + value))
	mixed := hash.Sum64() * 0x9e3779b97f4a7c15
	b[mixed>>61] |= 1<<(mixed>>55&63) | 1<<(mixed>>49&63) | 1<<(mixed>>43&63)
}

func (b *labelBloom) add(other *labelBloom) {
	for i, word := range other {
		b[i] |= word
	}
}

// fold reduces the filter to one word, which is selective enough for the labels of a single pod.
func (b *labelBloom) fold() (folded uint64) {
	for _, word := range b {
		folded |= word
	}
	return folded
}
