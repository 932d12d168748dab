package main

import (
	"net"
	"strings"
	"testing"
)

func TestSimulatedAddressesAreRefusedWithoutDialling(t *testing.T) {
	_, services, err := net.ParseCIDR("10.96.0.0/16")
	if err != nil {
		t.Fatal(err)
	}
	dialer := newClusterDialer(*services, net.IPNet{})
	for _, address := range []string{"10.96.0.7:443", "10.128.3.4:8443", "198.18.0.1:10250", "100.64.1.2:80"} {
		// No such network exists, so nothing leaves the host even if the guard fails.
		_, err := dialer.dial(t.Context(), "no-network", address)
		if err == nil || !strings.Contains(err.Error(), "simulated nodes run no containers") {
			t.Errorf("%s: got %v", address, err)
		}
	}
}

func TestOtherAddressesAreDialled(t *testing.T) {
	listener, err := listenOn(t.Context(), "0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	conn, err := newClusterDialer().dial(t.Context(), "tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	conn.Close()
}
