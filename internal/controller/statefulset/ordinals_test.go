package statefulset

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// ordinalLimit is above every ordinal that the test draws.
const ordinalLimit = 20

func setOf(ordinals []int) ordinalSet {
	var set ordinalSet
	for _, ordinal := range ordinals {
		set = set.union(ordinalRange(ordinal, ordinal+1))
	}
	return set
}

func listOf(set ordinalSet) []int {
	var ordinals []int
	for ordinal := range ordinalLimit {
		if set.has(ordinal) {
			ordinals = append(ordinals, ordinal)
		}
	}
	return ordinals
}

func TestOrdinalSetsAgreeWithPlainLists(t *testing.T) {
	lists := rapid.SliceOfDistinct(rapid.IntRange(0, ordinalLimit-1), rapid.ID)
	for seed := range 300 {
		left := slices.Sorted(slices.Values(lists.Example(seed)))
		right := lists.Example(seed + 1000)
		inRight := func(ordinal int) bool { return slices.Contains(right, ordinal) }
		notInRight := func(ordinal int) bool { return !inRight(ordinal) }
		check := func(operation string, got ordinalSet, want []int) {
			if !slices.Equal(listOf(got), want) {
				t.Fatalf("%s of %v and %v: got %v, want %v", operation, left, right, listOf(got), want)
			}
		}

		set := setOf(left)
		if set.size() != len(left) {
			t.Fatalf("size of %v: got %d", left, set.size())
		}
		check("round trip", parseOrdinals(set.String()), left)
		check("intersection", set.intersection(setOf(right)), slices.DeleteFunc(slices.Clone(left), notInRight))
		check("difference", set.difference(setOf(right)), slices.DeleteFunc(slices.Clone(left), inRight))
		count := seed % 8
		check("highest", set.highest(count), left[max(len(left)-count, 0):])

		var ascending ordinalSet
		for _, ordinal := range left {
			ascending.addHighest(ordinal)
		}
		check("addHighest", ascending, left)
	}
}
