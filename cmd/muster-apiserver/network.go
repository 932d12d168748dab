package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var (
	loopback = net.IPv4(127, 0, 0, 1)

	serviceCIDR = netip.MustParsePrefix("10.96.0.0/16")
	podCIDR     = netip.MustParsePrefix("10.128.0.0/9")
	// Simulated nodes get their addresses from the first of simulatedCIDRs. Their pods get addresses from the
	// second while the node has no spec.podCIDR.
	simulatedCIDRs = []netip.Prefix{netip.MustParsePrefix("198.18.0.0/15"), netip.MustParsePrefix("100.64.0.0/10")}
)

// clusterDialer connects the API server to webhooks, aggregated APIs and kubelets. The addresses of simulated
// pods, nodes and Services may belong to unrelated machines on the host's network. So the dialer refuses any
// address in clusterCIDRs at once, unless it belongs to a real node or to that node's pods.
type clusterDialer struct {
	clusterCIDRs []netip.Prefix
	realNodes    func(context.Context) ([]corev1.Node, error)
}

func newClusterDialer(realNodes func(context.Context) ([]corev1.Node, error), services ...net.IPNet) clusterDialer {
	clusterCIDRs := append([]netip.Prefix{podCIDR}, simulatedCIDRs...)
	for _, network := range services {
		if prefix, err := netip.ParsePrefix(network.String()); err == nil {
			clusterCIDRs = append(clusterCIDRs, prefix)
		}
	}
	return clusterDialer{clusterCIDRs, realNodes}
}

func (d dataDir) realNodes(ctx context.Context) ([]corev1.Node, error) {
	client, err := d.client()
	if err != nil {
		return nil, err
	}
	nodes, err := client.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: "sim.muster.dev/node!=true"})
	if err != nil {
		return nil, fmt.Errorf("listing the real nodes: %w", err)
	}
	return nodes.Items, nil
}

var errSimulated = errors.New("simulated nodes run no containers")

func notListeningError(address string) error {
	return fmt.Errorf("nothing listens at %s: %w", address, errSimulated)
}

func (d clusterDialer) dial(ctx context.Context, network, address string) (net.Conn, error) {
	simulated, err := d.isSimulated(ctx, address)
	if err != nil {
		return nil, err
	}
	if simulated {
		return nil, notListeningError(address)
	}
	return new(net.Dialer).DialContext(ctx, network, address)
}

// isSimulated reports whether a host and port are in clusterCIDRs, and belong to no real node or pod.
func (d clusterDialer) isSimulated(ctx context.Context, address string) (bool, error) {
	target, _ := netip.ParseAddrPort(address) // A host name gives the zero address, which is in no range.
	if !d.isClusterAddress(target.Addr()) {
		return false, nil
	}
	nodes, err := d.realNodes(ctx)
	if err != nil {
		return false, err
	}
	return !slices.ContainsFunc(nodes, func(node corev1.Node) bool { return nodeOwnsAddress(&node, target.Addr()) }), nil
}

func (d clusterDialer) isClusterAddress(address netip.Addr) bool {
	return slices.ContainsFunc(d.clusterCIDRs, func(cidr netip.Prefix) bool { return cidr.Contains(address) })
}

// nodeOwnsAddress reports whether the address is the node's InternalIP, or is in its spec.podCIDR.
func nodeOwnsAddress(node *corev1.Node, address netip.Addr) bool {
	pods, _ := netip.ParsePrefix(node.Spec.PodCIDR)
	return pods.Contains(address) || nodeAddress(node, corev1.NodeInternalIP) == address.String()
}

// dialKubelet resolves a real node's hostname to its InternalIP, and dials that. The API server addresses
// kubelets by hostname, because their serving certificates are issued for it.
func (d clusterDialer) dialKubelet(ctx context.Context, network, address string) (net.Conn, error) {
	host, port, _ := net.SplitHostPort(address)
	if net.ParseIP(host) != nil {
		return d.dial(ctx, network, address)
	}
	nodes, err := d.realNodes(ctx)
	for i := range nodes {
		ip := nodeAddress(&nodes[i], corev1.NodeInternalIP)
		if ip != "" && nodeAddress(&nodes[i], corev1.NodeHostName) == host {
			return new(net.Dialer).DialContext(ctx, network, net.JoinHostPort(ip, port))
		}
	}
	return nil, errors.Join(notListeningError(address), err)
}

func nodeAddress(node *corev1.Node, kind corev1.NodeAddressType) string {
	for _, address := range node.Status.Addresses {
		if address.Type == kind {
			return address.Address
		}
	}
	return ""
}
