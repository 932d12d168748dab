package main

import (
	"context"
	"net"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestOnlyRealAddressesAreDialled(t *testing.T) {
	_, services, err := net.ParseCIDR("10.96.0.0/16")
	if err != nil {
		t.Fatal(err)
	}
	realNode := corev1.Node{
		Spec: corev1.NodeSpec{PodCIDR: "10.128.9.0/24"},
		Status: corev1.NodeStatus{Addresses: []corev1.NodeAddress{
			{Type: corev1.NodeHostName, Address: "metal"},
			{Type: corev1.NodeInternalIP, Address: "100.64.9.9"},
		}},
	}
	realNodes := func(context.Context) ([]corev1.Node, error) { return []corev1.Node{realNode}, nil }
	dialer := newClusterDialer(realNodes, *services, net.IPNet{})

	const (
		refused = "simulated nodes run no containers"
		dialled = "unknown network"
	)
	for address, want := range map[string]string{
		"10.96.0.7:443":    refused,
		"10.128.3.4:8443":  refused,
		"198.18.0.1:10250": refused,
		"100.64.1.2:80":    refused,
		"node-0:10250":     refused,
		"10.128.9.4:8443":  dialled,
		"100.64.9.9:10250": dialled,
		"metal:10250":      dialled,
		"127.0.0.1:8443":   dialled,
	} {
		// The network does not exist, so a dial fails before anything leaves the host.
		_, err := dialer.dialKubelet(t.Context(), "no-network", address)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", address, err, want)
		}
	}
}
