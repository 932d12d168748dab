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
}

// NewSelector prepares a label selector.
func NewSelector(selector labels.Selector) Selector {
	s := Selector{labels: selector}
	requirements, _ := selector.Requirements()
	for _, r := range requirements {
		values := r.ValuesUnsorted()
		if op := r.Operator(); len(values) == 1 && (op == selection.Equals || op == selection.DoubleEquals || op == selection.In) {
			s.required |= labelBits(r.Key(), values[0])
		}
	}
	return s
}

// Matches reports whether the selector selects the labels of the pod.
func (s Selector) Matches(pod *Shape) bool {
	return pod.fingerprint&s.required == s.required && s.labels.Matches(labels.Set(pod.Pod.Labels))
}

// MayMatchOn returns false if the selector is sure to select no pod of the node.
func (s Selector) MayMatchOn(node *Node) bool { return node.podLabels&s.required == s.required }

// fingerprint is a Bloom filter over labels. It turns away nearly every pod that
// a selector does not match, without a look at its label map.
type fingerprint uint64

func fingerprintOf(set map[string]string) fingerprint {
	var all fingerprint
	for key, value := range set {
		all |= labelBits(key, value)
	}
	return all
}

func labelBits(key, value string) fingerprint {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(key + "=" + value))
	mixed := hash.Sum64() * 0x9e3779b97f4a7c15
	return 1<<(mixed>>58) | 1<<(mixed>>52&63) | 1<<(mixed>>46&63)
}
