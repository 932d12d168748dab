package scheduler

import (
	"hash/fnv"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// Selector is a label selector that is quick to run over all pods of a cluster.
type Selector struct {
	required fingerprint
	labels   labels.Selector
	// probes are the words of required that are not empty.
	probes []uint8
	folded uint64
}

// NewSelector prepares a label selector.
func NewSelector(selector labels.Selector) Selector {
	s := Selector{labels: selector}
	requirements, _ := selector.Requirements()
	for _, r := range requirements {
		values := r.ValuesUnsorted()
		if op := r.Operator(); len(values) == 1 && (op == selection.Equals || op == selection.DoubleEquals || op == selection.In) {
			s.required.addLabel(r.Key(), values[0])
		}
	}
	for i, word := range s.required {
		if word != 0 {
			s.probes = append(s.probes, uint8(i))
		}
	}
	s.folded = s.required.fold()
	return s
}

func (s *Selector) mayMatch(f *fingerprint) bool {
	for _, i := range s.probes {
		if f[i]&s.required[i] != s.required[i] {
			return false
		}
	}
	return true
}

// Matches reports whether the selector selects the labels of the pod.
func (s *Selector) Matches(pod *Shape) bool {
	return s.mayMatch(&pod.fingerprint) && s.labels.Matches(labels.Set(pod.Pod.Labels))
}

// MatchesResident is Matches, but seldom needs to look at the shape of a pod that it turns away.
func (s *Selector) MatchesResident(pod *Resident) bool {
	return pod.folded&s.folded == s.folded && s.Matches(pod.Shape)
}

// MayMatchOn returns false if the selector is sure to select no pod of the node.
func (s *Selector) MayMatchOn(node *Node) bool { return s.mayMatch(&node.podLabels) }

// fingerprint is a Bloom filter over labels. It turns away nearly every pod that a selector does not
// match, without a look at its label map, and is wide enough to do so for all the pods of a node at once.
type fingerprint [8]uint64

func fingerprintOf(set map[string]string) (all fingerprint) {
	for key, value := range set {
		all.addLabel(key, value)
	}
	return all
}

func (f *fingerprint) addLabel(key, value string) {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(key + "=" + value))
	mixed := hash.Sum64() * 0x9e3779b97f4a7c15
	f[mixed>>61] |= 1<<(mixed>>55&63) | 1<<(mixed>>49&63) | 1<<(mixed>>43&63)
}

func (f *fingerprint) add(other *fingerprint) {
	for i, word := range other {
		f[i] |= word
	}
}

// fold narrows it to one word, which is enough for one pod.
func (f *fingerprint) fold() (folded uint64) {
	for _, word := range f {
		folded |= word
	}
	return folded
}
