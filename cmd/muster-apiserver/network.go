package main

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
)

var (
	loopback = net.IPv4(127, 0, 0, 1)

	serviceRange = netip.MustParsePrefix("10.96.0.0/16")
	podRange     = netip.MustParsePrefix("10.128.0.0/9")
	// Simulated nodes take their addresses from the first, and their pods from the
	// second while the node has no pod range.
	simulatedRanges = []netip.Prefix{netip.MustParsePrefix("198.18.0.0/15"), netip.MustParsePrefix("100.64.0.0/10")}
)

// clusterDialer dials webhooks, aggregated APIs and kubelets. The addresses of
// simulated pods, nodes and their Services may belong to strangers on the host's
// network, so those are refused at once instead.
type clusterDialer struct{ unrouted []netip.Prefix }

func newClusterDialer(services ...net.IPNet) clusterDialer {
	unrouted := append([]netip.Prefix{podRange}, simulatedRanges...)
	for _, network := range services {
		if prefix, err := netip.ParsePrefix(network.String()); err == nil {
			unrouted = append(unrouted, prefix)
		}
	}
	return clusterDialer{unrouted}
}

func (d clusterDialer) dial(ctx context.Context, network, address string) (net.Conn, error) {
	target, err := netip.ParseAddrPort(address)
	if err == nil && slices.ContainsFunc(d.unrouted, func(p netip.Prefix) bool { return p.Contains(target.Addr()) }) {
		return nil, fmt.Errorf("nothing listens at %s: simulated nodes run no containers", address)
	}
	return new(net.Dialer).DialContext(ctx, network, address)
}
