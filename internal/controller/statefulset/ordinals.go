package statefulset

import (
	"slices"
	"strconv"
	"strings"
)

// ordinalSet is a set of them, which costs little however many there are. It lists,
// in rising order, where each run starts and the first ordinal after it.
type ordinalSet []int

func ordinalRange(from, end int) ordinalSet {
	if from >= end {
		return nil
	}
	return ordinalSet{from, end}
}

func (o ordinalSet) has(ordinal int) bool {
	edges, _ := slices.BinarySearch(o, ordinal+1)
	return edges%2 == 1
}

func (o ordinalSet) size() (count int) {
	for run := range slices.Chunk(o, 2) {
		count += run[1] - run[0]
	}
	return count
}

func (o ordinalSet) combine(other ordinalSet, keep func(here, there bool) bool) (result ordinalSet) {
	for _, edge := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(o, other)))) {
		if inside := len(result)%2 == 1; keep(o.has(edge), other.has(edge)) != inside {
			result = append(result, edge)
		}
	}
	return result
}

func (o ordinalSet) union(other ordinalSet) ordinalSet {
	return o.combine(other, func(here, there bool) bool { return here || there })
}

func (o ordinalSet) intersection(other ordinalSet) ordinalSet {
	return o.combine(other, func(here, there bool) bool { return here && there })
}

func (o ordinalSet) difference(other ordinalSet) ordinalSet {
	return o.combine(other, func(here, there bool) bool { return here && !there })
}

func (o ordinalSet) highest(count int) ordinalSet {
	for i := len(o) - 2; i >= 0; i -= 2 {
		if count -= o[i+1] - o[i]; count <= 0 {
			return o.intersection(ordinalRange(o[i]-count, o[len(o)-1]))
		}
	}
	return o
}

// String is the stored form: "2,7-9".
func (o ordinalSet) String() string {
	var runs []string
	for run := range slices.Chunk(o, 2) {
		text := strconv.Itoa(run[0])
		if last := run[1] - 1; last > run[0] {
			text += "-" + strconv.Itoa(last)
		}
		runs = append(runs, text)
	}
	return strings.Join(runs, ",")
}

// parseOrdinals passes over what it cannot read, which is then chosen afresh.
func parseOrdinals(text string) (o ordinalSet) {
	for run := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(run, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.Atoi(from)
		last, lastErr := strconv.Atoi(to)
		if firstErr == nil && lastErr == nil {
			o = o.union(ordinalRange(first, last+1))
		}
	}
	return o
}
