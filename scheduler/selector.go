package scheduler

import (
	"hash/fnv"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// Selector is a label selector that is quick to run over all pods of a cluster.
type Selector struct {
	required labelBloom
	selector labels.Selector
	// requiredWords are the words of required that are not empty.
	requiredWords  []uint8
	requiredFolded uint64
}

// NewSelector prepares a label selector.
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

// Matches reports whether the selector selects the labels of the pod.
func (s *Selector) Matches(pod *Shape) bool {
	return s.mayMatch(&pod.labelBloom) && s.selector.Matches(labels.Set(pod.Pod.Labels))
}

// MatchesResident is Matches, but seldom needs to look at the shape of a pod that it turns away.
func (s *Selector) MatchesResident(pod *Resident) bool {
	return pod.foldedBloom&s.requiredFolded == s.requiredFolded && s.Matches(pod.Shape)
}

// MayMatchOn returns false if the selector is sure to select no pod of the node.
func (s *Selector) MayMatchOn(node *Node) bool { return s.mayMatch(&node.podsBloom) }

// labelBloom is a Bloom filter over labels. It turns away nearly every pod that a selector does not
// match, without a look at its label map, and is wide enough to do so for all the pods of a node at once.
type labelBloom [8]uint64

func bloomOf(set map[string]string) (all labelBloom) {
	for key, value := range set {
		all.addLabel(key, value)
	}
	return all
}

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

// fold narrows it to one word, which is enough for one pod.
func (b *labelBloom) fold() (folded uint64) {
	for _, word := range b {
		folded |= word
	}
	return folded
}
