package engine

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// The oracle is a search of a plain list.
func TestAFullNamespaceYieldsToOthersButNeverToALowerPriority(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	queue := newReadyQueue()
	var queued []*workItem
	sending := map[string]int{}
	for i := range 4 {
		namespace := fmt.Sprint(i)
		sending[namespace] = maxKeysSending - 1
		queue.addSending(namespace, sending[namespace])
	}
	fullness := func(item *workItem) int { return sending[item.key.Namespace] / maxKeysSending }
	for step := range uint64(20_000) {
		namespace := fmt.Sprint(random.IntN(4))
		action := random.IntN(8)
		switch {
		case action < 2:
			item := &workItem{key: cluster.Ref{Namespace: namespace}, priority: random.Int32N(3), sequence: step}
			queued = append(queued, item)
			queue.push(item)
		case action == 2:
			change := 1 - 2*(sending[namespace]/maxKeysSending)
			sending[namespace] += change
			queue.addSending(namespace, change)
		case action == 3 && len(queued) > 0:
			queue.raise(queued[random.IntN(len(queued))], 2)
		case queue.canPop():
			slices.SortFunc(queued, func(a, b *workItem) int {
				return cmp.Or(cmp.Compare(b.priority, a.priority), fullness(a)-fullness(b), cmp.Compare(a.sequence, b.sequence))
			})
			if got := queue.pop(); got != queued[0] {
				t.Fatalf("step %d: got the item %d, want %d", step, got.sequence, queued[0].sequence)
			}
			queued = queued[1:]
		}
		anyOpen := slices.ContainsFunc(queued, func(item *workItem) bool { return fullness(item) == 0 })
		if queue.canPop() != anyOpen || queue.length != len(queued) {
			t.Fatalf("step %d: canPop is %t with %d items, want %t with %d", step, queue.canPop(), queue.length, anyOpen, len(queued))
		}
	}
}
