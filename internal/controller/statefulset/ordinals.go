package statefulset

import (
	"slices"
	"strconv"
	"strings"
)

// ordinalSet is a set of them, which costs little however many there are. It lists,
// in rising order, where each run starts and the first ordinal after it.
type ordinalSet []int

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

// String is the stored form: "2,7-9".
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

// parseOrdinals passes over what it cannot read, which is then chosen afresh.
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
