package plugins

import (
	"math/rand/v2"
	"testing"
)

func TestSparseCountsBehaveLikeAnArray(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for length := 1; length < 400; length += 7 {
		counts := newSparseCounts(length)
		want := make([]int32, length)
		for range 50 {
			index, change := random.Int32N(int32(length)), random.Int32N(5)-2
			counts.add(index, change)
			want[index] += change
			for i := range int32(length) {
				if counts.at(i) != want[i] {
					t.Fatalf("length %d, index %d: got %d, want %d", length, i, counts.at(i), want[i])
				}
			}
		}
	}
}
