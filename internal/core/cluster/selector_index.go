package cluster

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-k8s/muster/internal/core/overlay"
)

// SelectorIndex finds the items whose selectors match a set of labels, without trying each selector. It knows only the
// labels that a selector requires, so the caller must check any other requirement. The zero SelectorIndex is empty.
//
// The selectors of a namespace differ in their values, but use few different sets of keys. A search therefore costs one
// lookup for each such set.
type SelectorIndex[T comparable] struct {
	// keySets has the sets of keys that are in use, by namespace.
	keySets overlay.Map[string, []keySet]
	// items is keyed by the result of appendLabels.
	items overlay.Lists[string, T]
}

type keySet struct {
	// keys are sorted.
	keys  []string
	items int
}

// RequiredLabels returns the labels that every object which matches a selector has. The selector may be nil.
func RequiredLabels(selector *metav1.LabelSelector) map[string]string {
	if selector == nil {
		return nil
	}
	required := selector.MatchLabels
	for _, expression := range selector.MatchExpressions {
		_, isKnown := required[expression.Key]
		if expression.Operator == metav1.LabelSelectorOpIn && len(expression.Values) == 1 && !isKnown {
			extended := map[string]string{expression.Key: expression.Values[0]}
			maps.Copy(extended, required)
			required = extended
		}
	}
	return required
}

// Fork returns an index with the same items, in constant time. This index must not change afterwards.
func (x *SelectorIndex[T]) Fork() SelectorIndex[T] {
	return SelectorIndex[T]{keySets: x.keySets.Fork(), items: x.items.Fork()}
}

// Add adds an item whose selector requires the given labels.
func (x *SelectorIndex[T]) Add(namespace string, required map[string]string, item T) {
	x.items.Add(x.count(namespace, required, 1), item)
}

// Remove undoes a call of Add with the same arguments.
func (x *SelectorIndex[T]) Remove(namespace string, required map[string]string, item T) {
	x.items.Remove(x.count(namespace, required, -1), item)
}

// count updates keySets, and returns the key in items.
func (x *SelectorIndex[T]) count(namespace string, required map[string]string, change int) string {
	keys := slices.Sorted(maps.Keys(required))
	sets := x.keySets.Edit(namespace, slices.Clone)
	i := slices.IndexFunc(sets, func(set keySet) bool { return slices.Equal(set.keys, keys) })
	if i < 0 {
		i = len(sets)
		sets = append(sets, keySet{keys: keys})
	}
	sets[i].items += change
	if sets[i].items == 0 {
		sets = slices.Delete(sets, i, i+1)
	}
	if len(sets) == 0 {
		x.keySets.Delete(namespace)
	} else {
		x.keySets.Set(namespace, sets)
	}
	key, _ := appendLabels([]byte(namespace), keys, required)
	return string(key)
}

// Matching returns the items of a namespace whose required labels are among the given ones. The slice is read-only, and
// is valid until the next change.
func (x *SelectorIndex[T]) Matching(namespace string, labels map[string]string) (matching []T) {
	var buffer [256]byte
	for _, set := range x.keySets.Get(namespace) {
		key, hasAll := appendLabels(append(buffer[:0], namespace...), set.keys, labels)
		switch {
		case !hasAll:
		case matching == nil:
			matching = x.items.Get(string(key))
		default:
			matching = append(matching, x.items.Get(string(key))...)
		}
	}
	return matching
}

// appendLabels appends the keys with their values, and reports whether the labels have them all.
func appendLabels(to []byte, keys []string, labels map[string]string) (appended []byte, hasAll bool) {
	for _, key := range keys {
		value, found := labels[key]
		if !found {
			return nil, false
		}
		to = append(append(to, ','), key...)
		to = append(append(to, '='), value...)
	}
	return to, true
}
