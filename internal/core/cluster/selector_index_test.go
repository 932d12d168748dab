package cluster

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/labels"
)

func TestASelectorIndexFindsWhatTryingEachSelectorWould(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	type scopedLabels struct {
		namespace string
		labels    labels.Set
	}
	someLabels := func() scopedLabels {
		set := labels.Set{}
		for range random.IntN(4) {
			set[fmt.Sprint("key", random.IntN(3))] = []string{"", "a", "b"}[random.IntN(3)]
		}
		return scopedLabels{fmt.Sprint("namespace", random.IntN(2)), set}
	}
	index := new(SelectorIndex[int])
	selectors := map[int]scopedLabels{}
	for range 3000 {
		item := random.IntN(40)
		if selector, found := selectors[item]; found {
			index.Remove(selector.namespace, selector.labels, item)
			delete(selectors, item)
		} else {
			selectors[item] = someLabels()
			index.Add(selectors[item].namespace, selectors[item].labels, item)
		}
		if random.IntN(100) == 0 {
			index = new(index.Fork())
		}
		pod := someLabels()
		var want []int
		for item, selector := range selectors {
			if selector.namespace == pod.namespace && selector.labels.AsSelector().Matches(pod.labels) {
				want = append(want, item)
			}
		}
		slices.Sort(want)
		if got := slices.Sorted(slices.Values(index.Matching(pod.namespace, pod.labels))); !slices.Equal(got, want) {
			t.Fatalf("%v: got %v, want %v", pod, got, want)
		}
	}
}
