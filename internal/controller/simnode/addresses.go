package simnode

import (
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// The embedded API server refuses to dial either range.
var (
	nodeRange = netip.MustParsePrefix("198.18.0.0/15")
	// sparePodRange serves nodes that have no pod range of their own, or a full one.
	sparePodRange = netip.MustParsePrefix("100.64.0.0/10")
)

// ipAllocator hands out addresses that nothing else in the cluster has.
type ipAllocator struct {
	byHolder map[types.UID]netip.Addr
	// holders counts, since a real pod may share an address with a finished one.
	holders map[netip.Addr]int
	// last is the latest address given from each of the two large ranges.
	last map[netip.Prefix]netip.Addr
}

func newIPAllocator() ipAllocator {
	return ipAllocator{byHolder: map[types.UID]netip.Addr{}, holders: map[netip.Addr]int{}, last: map[netip.Prefix]netip.Addr{}}
}

func (b *ipAllocator) record(holder types.UID, text string) {
	if text == "" {
		return
	}
	if address, err := netip.ParseAddr(text); err == nil && b.byHolder[holder] != address {
		b.assign(holder, address)
	}
}

func (b *ipAllocator) assign(holder types.UID, address netip.Addr) {
	b.release(holder)
	b.byHolder[holder] = address
	b.holders[address]++
}

func (b *ipAllocator) release(holder types.UID) {
	if address, found := b.byHolder[holder]; found {
		delete(b.byHolder, holder)
		if b.holders[address]--; b.holders[address] == 0 {
			delete(b.holders, address)
		}
	}
}

func (b *ipAllocator) forNode(node *corev1.Node) string { return b.allocateNext(node.UID, nodeRange) }

func (b *ipAllocator) forPod(pod types.UID, node *corev1.Node) string {
	if own, err := netip.ParsePrefix(node.Spec.PodCIDR); err == nil {
		b.allocateAfter(pod, own, own.Addr().Next())
	}
	return b.allocateNext(pod, sparePodRange)
}

// allocateNext goes round a large range, so that no search starts from its beginning.
func (b *ipAllocator) allocateNext(holder types.UID, within netip.Prefix) string {
	if _, found := b.byHolder[holder]; !found {
		b.allocateAfter(holder, within, b.last[within])
		b.allocateAfter(holder, within, within.Addr())
		b.last[within] = b.byHolder[holder]
	}
	return b.byHolder[holder].String()
}

// allocateAfter gives the holder the first free address after the given one, unless it has one.
func (b *ipAllocator) allocateAfter(holder types.UID, within netip.Prefix, after netip.Addr) {
	if _, found := b.byHolder[holder]; found {
		return
	}
	for address := after.Next(); within.Contains(address.Next()); address = address.Next() {
		if b.holders[address] == 0 {
			b.assign(holder, address)
			return
		}
	}
}
