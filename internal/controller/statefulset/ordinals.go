package statefulset

import (
	"slices"
	"strconv"
	"strings"
)

// ordinals is a set of them, which costs little however many there are. It lists,
// in rising order, where each run starts and the first ordinal after it.
type ordinals []int

func between(from, end int) ordinals {
	if from >= end {
		return nil
	}
	return ordinals{from, end}
}

func (o ordinals) has(ordinal int) bool {
	edges, _ := slices.BinarySearch(o, ordinal+1)
	return edges%2 == 1
}

func (o ordinals) size() (count int) {
	for run := range slices.Chunk(o, 2) {
		count += run[1] - run[0]
	}
	return count
}

func (o ordinals) combine(other ordinals, keep func(here, there bool) bool) (result ordinals) {
	for _, edge := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(o, other)))) {
		if inside := len(result)%2 == 1; keep(o.has(edge), other.has(edge)) != inside {
			result = append(result, edge)
		}
	}
	return result
}

func (o ordinals) with(other ordinals) ordinals {
	return o.combine(other, func(here, there bool) bool { return here || there })
}

func (o ordinals) within(other ordinals) ordinals {
	return o.combine(other, func(here, there bool) bool { return here && there })
}

func (o ordinals) without(other ordinals) ordinals {
	return o.combine(other, func(here, there bool) bool { return here && !there })
}

func (o ordinals) highest(count int) ordinals {
	for i := len(o) - 2; i >= 0; i -= 2 {
		if count -= o[i+1] - o[i]; count <= 0 {
			return o.within(between(o[i]-count, o[len(o)-1]))
		}
	}
	return o
}

// String is the stored form: "2,7-9".
func (o ordinals) String() string {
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
func parseOrdinals(text string) (o ordinals) {
	for run := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(run, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.Atoi(from)
		last, lastErr := strconv.Atoi(to)
		if firstErr == nil && lastErr == nil {
			o = o.with(between(first, last+1))
		}
	}
	return o
}
