package simnode

import (
	"maps"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-k8s/muster/internal/core/overlay"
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
	byHolder overlay.Map[types.UID, netip.Addr]
	// holderCount can exceed 1, because a real pod may have been given the address of a finished pod.
	holderCount overlay.Map[netip.Addr, int]
	// last is where allocateNext resumes its search in each range.
	last map[netip.Prefix]netip.Addr
}

func newIPAllocator() ipAllocator { return ipAllocator{last: map[netip.Prefix]netip.Addr{}} }

func (a *ipAllocator) fork() ipAllocator {
	return ipAllocator{byHolder: a.byHolder.Fork(), holderCount: a.holderCount.Fork(), last: maps.Clone(a.last)}
}

// record reserves an address that the holder already has in its status. It ignores an empty or invalid address.
func (a *ipAllocator) record(holder types.UID, ip string) {
	if ip == "" {
		return
	}
	address, err := netip.ParseAddr(ip)
	if err == nil && a.byHolder.Get(holder) != address {
		a.assign(holder, address)
	}
}

func (a *ipAllocator) assign(holder types.UID, address netip.Addr) {
	a.release(holder)
	a.byHolder.Set(holder, address)
	a.holderCount.Set(address, a.holderCount.Get(address)+1)
}

func (a *ipAllocator) release(holder types.UID) {
	address, found := a.byHolder.Lookup(holder)
	if !found {
		return
	}
	a.byHolder.Delete(holder)
	if others := a.holderCount.Get(address) - 1; others > 0 {
		a.holderCount.Set(address, others)
	} else {
		a.holderCount.Delete(address)
	}
}

// forNode returns the node's address, and allocates one if it has none.
func (a *ipAllocator) forNode(node *corev1.Node) string { return a.allocateNext(node.UID, nodeRange) }

// forPod returns the pod's address. If the pod has none, it allocates one, from the node's podCIDR if possible.
func (a *ipAllocator) forPod(pod types.UID, node *corev1.Node) string {
	if address, found := a.byHolder.Lookup(pod); found {
		return address.String()
	}
	if podCIDR, err := netip.ParsePrefix(node.Spec.PodCIDR); err == nil {
		gateway := podCIDR.Addr().Next()
		a.allocateAfter(pod, podCIDR, gateway)
	}
	return a.allocateNext(pod, fallbackPodRange)
}

// allocateNext returns the holder's address, and allocates one from a large range if it has none. The search resumes
// after the previous allocation and wraps around, which avoids scanning the used addresses every time.
func (a *ipAllocator) allocateNext(holder types.UID, within netip.Prefix) string {
	if _, found := a.byHolder.Lookup(holder); !found {
		a.allocateAfter(holder, within, a.last[within])
		a.allocateAfter(holder, within, within.Addr())
		a.last[within] = a.byHolder.Get(holder)
	}
	return a.byHolder.Get(holder).String()
}

// allocateAfter gives the holder the first free address after the given one, other than the range's broadcast
// address. It does nothing if the holder already has an address, or if no such address is free.
func (a *ipAllocator) allocateAfter(holder types.UID, within netip.Prefix, after netip.Addr) {
	if _, found := a.byHolder.Lookup(holder); found {
		return
	}
	for address := after.Next(); within.Contains(address.Next()); address = address.Next() {
		if a.holderCount.Get(address) == 0 {
			a.assign(holder, address)
			return
		}
	}
}
