package overlay

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

// Each generation is a fork of the one before. All are compared with plain maps at the end, to show that no fork has changed
// its original.
func TestForksBehaveLikeCopies(t *testing.T) {
	const keys = 8
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		generations := []*Lists[int, int]{{}}
		wanted := []map[int][]int{{}}
		for item := range 100 {
			lists, want := generations[len(generations)-1], wanted[len(wanted)-1]
			key := random.IntN(keys)
			switch action := random.IntN(10); {
			case action == 0:
				generations = append(generations, new(lists.Fork()))
				wanted = append(wanted, maps.Clone(want))
			case action < 5 || len(want[key]) == 0:
				lists.Add(key, item)
				want[key] = append(slices.Clone(want[key]), item)
			case action == 5:
				lists.Replace(key, want[key][0], item)
				want[key] = append(slices.Clone(want[key][1:]), item)
			default:
				lists.Remove(key, want[key][0])
				want[key] = want[key][1:]
				maps.DeleteFunc(want, func(_ int, list []int) bool { return len(list) == 0 })
			}
		}
		for i, lists := range generations {
			want := wanted[i]
			for key := range keys {
				if got := slices.Sorted(slices.Values(lists.Get(key))); !slices.Equal(got, want[key]) {
					t.Fatalf("seed %d, fork %d, key %d: got %v, want %v", seed, i, key, got, want[key])
				}
			}
			byKey := &lists.byKey
			gotKeys := slices.Sorted(byKey.Keys())
			if !slices.Equal(gotKeys, slices.Sorted(maps.Keys(want))) || byKey.IsEmpty() != (len(want) == 0) {
				t.Fatalf("seed %d, fork %d: got the keys %v, for %v", seed, i, gotKeys, want)
			}
		}
	}
}
