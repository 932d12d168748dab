package statefulset

import (
	"slices"
	"strconv"
	"strings"
)

// ordinalSet is a set of ordinals, stored as ranges so that its cost does not depend on spec.replicas. The
// slice holds the boundaries in ascending order: the first ordinal of each range, and then the first ordinal
// after it. For example, {2, 3, 7, 10} is the set of 2, 7, 8 and 9. The nil value is the empty set.
type ordinalSet []int

// ordinalRange returns the ordinals from start up to but excluding end.
func ordinalRange(start, end int) ordinalSet {
	if start >= end {
		return nil
	}
	return ordinalSet{start, end}
}

func (s ordinalSet) has(ordinal int) bool {
	// An ordinal is inside a range if an odd number of boundaries are at or below it.
	boundaries, _ := slices.BinarySearch(s, ordinal+1)
	return boundaries%2 == 1
}

func (s ordinalSet) size() int {
	count := 0
	for bounds := range slices.Chunk(s, 2) {
		count += bounds[1] - bounds[0]
	}
	return count
}

// addHighest adds an ordinal in place. It must be higher than every ordinal in the set.
func (s *ordinalSet) addHighest(ordinal int) {
	last := len(*s) - 1
	if last > 0 && (*s)[last] == ordinal {
		(*s)[last]++
		return
	}
	*s = append(*s, ordinal, ordinal+1)
}

// combine returns the ordinals for which include is true, given whether each set has the ordinal. The answer
// can change only at a boundary of one of the sets, so only the boundaries are tested.
func (s ordinalSet) combine(other ordinalSet, include func(inThis, inOther bool) bool) ordinalSet {
	boundaries := slices.Concat(s, other)
	slices.Sort(boundaries)
	var result ordinalSet
	for _, boundary := range slices.Compact(boundaries) {
		rangeIsOpen := len(result)%2 == 1
		if include(s.has(boundary), other.has(boundary)) != rangeIsOpen {
			result = append(result, boundary)
		}
	}
	return result
}

func (s ordinalSet) union(other ordinalSet) ordinalSet {
	return s.combine(other, func(inThis, inOther bool) bool { return inThis || inOther })
}

func (s ordinalSet) intersection(other ordinalSet) ordinalSet {
	return s.combine(other, func(inThis, inOther bool) bool { return inThis && inOther })
}

func (s ordinalSet) difference(other ordinalSet) ordinalSet {
	return s.combine(other, func(inThis, inOther bool) bool { return inThis && !inOther })
}

// highest returns the count highest ordinals, or the whole set if it has fewer.
func (s ordinalSet) highest(count int) ordinalSet {
	for i := len(s) - 2; i >= 0; i -= 2 {
		start, end := s[i], s[i+1]
		if count <= end-start {
			return s.intersection(ordinalRange(end-count, s[len(s)-1]))
		}
		count -= end - start
	}
	return s
}

// String returns the form that the status.muster.dev/canaries annotation stores, such as "2,7-9".
func (s ordinalSet) String() string {
	var parts []string
	for bounds := range slices.Chunk(s, 2) {
		first, last := bounds[0], bounds[1]-1
		part := strconv.Itoa(first)
		if last > first {
			part += "-" + strconv.Itoa(last)
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, ",")
}

// parseOrdinals is the inverse of String. It skips malformed parts, and pickCanaries then chooses other
// ordinals in their place.
func parseOrdinals(stored string) ordinalSet {
	var set ordinalSet
	for part := range strings.SplitSeq(stored, ",") {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.Atoi(from)
		last, lastErr := strconv.Atoi(to)
		if firstErr == nil && lastErr == nil {
			set = set.union(ordinalRange(first, last+1))
		}
	}
	return set
}
