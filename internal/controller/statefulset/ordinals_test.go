package statefulset

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestOrdinalsAgreeWithPlainLists(t *testing.T) {
	list := func(o ordinalSet) (all []int) {
		for ordinal := range 20 {
			if o.has(ordinal) {
				all = append(all, ordinal)
			}
		}
		return all
	}
	lists := rapid.SliceOfDistinct(rapid.IntRange(0, 19), rapid.ID)
	for seed := range 300 {
		a, b := slices.Sorted(slices.Values(lists.Example(seed))), lists.Example(seed+1000)
		var left, right ordinalSet
		for _, n := range a {
			left = left.union(ordinalRange(n, n+1))
		}
		for _, n := range b {
			right = right.union(ordinalRange(n, n+1))
		}
		count := seed % 8
		for name, pair := range map[string][2][]int{
			"stored":  {list(parseOrdinals(left.String())), a},
			"within":  {list(left.intersection(right)), slices.DeleteFunc(slices.Clone(a), func(n int) bool { return !slices.Contains(b, n) })},
			"without": {list(left.difference(right)), slices.DeleteFunc(slices.Clone(a), func(n int) bool { return slices.Contains(b, n) })},
			"highest": {list(left.highest(count)), a[max(len(a)-count, 0):]},
		} {
			if !slices.Equal(pair[0], pair[1]) || left.size() != len(a) {
				t.Fatalf("%s of %v and %v: got %v, want %v", name, a, b, pair[0], pair[1])
			}
		}
	}
}
