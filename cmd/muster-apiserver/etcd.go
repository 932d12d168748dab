package main

import (
	"context"
	"errors"
	"net"
	"net/url"
	"syscall"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/server/v3/embed"
)

// startEtcd runs a single-member etcd that requires a client certificate from the etcd CA. It writes the
// endpoint to the data directory, for use with etcdctl.
func startEtcd(ctx context.Context, dir dataDir) (*embed.Etcd, error) {
	const maxAttempts = 5
	for attempt := 1; ; attempt++ {
		// etcd cannot be given a listener, and reports its own listeners in no fixed order, so a free port is
		// chosen here. Another process may take the port between Close and etcd's bind, hence the retries.
		probe, err := listenOn(ctx, loopback.String(), "0")
		if err != nil {
			return nil, err
		}
		if err := probe.Close(); err != nil {
			return nil, err
		}
		etcd, err := startEtcdAt(ctx, dir, probe.Addr().String())
		if !errors.Is(err, syscall.EADDRINUSE) || attempt == maxAttempts {
			return etcd, err
		}
	}
}

func startEtcdAt(ctx context.Context, dir dataDir, address string) (*embed.Etcd, error) {
	endpoint := []url.URL{{Scheme: "https", Host: address}}
	config := embed.NewConfig()
	config.Dir = dir.path("etcd")
	config.ListenClientUrls = endpoint
	config.AdvertiseClientUrls = endpoint
	config.ListenPeerUrls = nil
	config.ClientTLSInfo = transport.TLSInfo{
		CertFile:       dir.cert(etcdServerPair),
		KeyFile:        dir.key(etcdServerPair),
		TrustedCAFile:  dir.cert(etcdCA),
		ClientCertAuth: true,
	}
	// When HTTP has a separate address, etcd serves gRPC directly, which is faster.
	config.ListenClientHttpUrls = []url.URL{{Scheme: "https", Host: net.JoinHostPort(loopback.String(), "0")}}
	config.EnableGRPCGateway = false
	// A single member has no peers to wait for, so short election timers are safe and speed up the start.
	config.TickMs = 10
	config.ElectionMs = 50
	config.LogLevel = "error"

	etcd, err := embed.StartEtcd(config)
	if err != nil {
		return nil, err
	}
	select {
	case <-etcd.Server.ReadyNotify():
		err = writePrivateFile(dir.path("etcd-endpoint"), []byte(etcdEndpoint(etcd)+"\n"))
	case err = <-etcd.Err():
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		etcd.Close()
		return nil, err
	}
	return etcd, nil
}

func etcdEndpoint(etcd *embed.Etcd) string { return etcd.Config().ListenClientUrls[0].String() }

// etcdFlags returns the flags that connect kube-apiserver to the embedded etcd.
func etcdFlags(dir dataDir, etcd *embed.Etcd) map[string]string {
	return map[string]string{
		"etcd-servers":  etcdEndpoint(etcd),
		"etcd-cafile":   dir.cert(etcdCA),
		"etcd-certfile": dir.cert(etcdClientPair),
		"etcd-keyfile":  dir.key(etcdClientPair),
	}
}
