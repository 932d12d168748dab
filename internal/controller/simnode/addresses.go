package simnode

import (
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// A simulated address may belong to a real host, so the embedded API server refuses to dial either of these ranges.
var (
	nodeRange = netip.MustParsePrefix("198.18.0.0/15")
	// fallbackPodRange is used for the pods of a node whose podCIDR is unset or full.
	fallbackPodRange = netip.MustParsePrefix("100.64.0.0/10")
)

// ipAllocator allocates IP addresses that no other pod or simulated node has. A holder is the UID of a pod or node,
// and has at most one address.
type ipAllocator struct {
	byHolder map[types.UID]netip.Addr
	// holderCount can exceed 1, because a real pod may have been given the address of a finished pod.
	holderCount map[netip.Addr]int
	// last is where allocateNext resumes its search in each range.
	last map[netip.Prefix]netip.Addr
}

func newIPAllocator() ipAllocator {
	return ipAllocator{
		byHolder:    map[types.UID]netip.Addr{},
		holderCount: map[netip.Addr]int{},
		last:        map[netip.Prefix]netip.Addr{},
	}
}

// record reserves an address that the holder already has in its status. It ignores an empty or invalid address.
func (a *ipAllocator) record(holder types.UID, ip string) {
	if ip == "" {
		return
	}
	address, err := netip.ParseAddr(ip)
	if err == nil && a.byHolder[holder] != address {
		a.assign(holder, address)
	}
}

func (a *ipAllocator) assign(holder types.UID, address netip.Addr) {
	a.release(holder)
	a.byHolder[holder] = address
	a.holderCount[address]++
}

func (a *ipAllocator) release(holder types.UID) {
	address, found := a.byHolder[holder]
	if !found {
		return
	}
	delete(a.byHolder, holder)
	a.holderCount[address]--
	if a.holderCount[address] == 0 {
		delete(a.holderCount, address)
	}
}

// forNode returns the node's address, and allocates one if it has none.
func (a *ipAllocator) forNode(node *corev1.Node) string { return a.allocateNext(node.UID, nodeRange) }

// forPod returns the pod's address. If the pod has none, it allocates one, from the node's podCIDR if possible.
func (a *ipAllocator) forPod(pod types.UID, node *corev1.Node) string {
	if podCIDR, err := netip.ParsePrefix(node.Spec.PodCIDR); err == nil {
		gateway := podCIDR.Addr().Next()
		a.allocateAfter(pod, podCIDR, gateway)
	}
	return a.allocateNext(pod, fallbackPodRange)
}

// allocateNext returns the holder's address, and allocates one from a large range if it has none. The search resumes
// after the previous allocation and wraps around, which avoids scanning the used addresses every time.
func (a *ipAllocator) allocateNext(holder types.UID, within netip.Prefix) string {
	if _, found := a.byHolder[holder]; !found {
		a.allocateAfter(holder, within, a.last[within])
		a.allocateAfter(holder, within, within.Addr())
		a.last[within] = a.byHolder[holder]
	}
	return a.byHolder[holder].String()
}

// allocateAfter gives the holder the first free address after the given one, other than the range's broadcast
// address. It does nothing if the holder already has an address, or if no such address is free.
func (a *ipAllocator) allocateAfter(holder types.UID, within netip.Prefix, after netip.Addr) {
	if _, found := a.byHolder[holder]; found {
		return
	}
	for address := after.Next(); within.Contains(address.Next()); address = address.Next() {
		if a.holderCount[address] == 0 {
			a.assign(holder, address)
			return
		}
	}
}
