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

// startEtcd runs a single member that admits only holders of the etcd client
// certificate, and records its address in the folder for etcdctl.
func startEtcd(ctx context.Context, dir dataDir) (*embed.Etcd, error) {
	const maxAttempts = 5
	for attempt := 1; ; attempt++ {
		// etcd takes no listener, and lists those that it opens in no fixed order. So
		// the port is chosen here, and may be taken before etcd gets to it.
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
	// With an address of its own for HTTP, etcd serves gRPC directly, which is faster.
	config.ListenClientHttpUrls = []url.URL{{Scheme: "https", Host: net.JoinHostPort(loopback.String(), "0")}}
	config.EnableGRPCGateway = false
	// A lone member has nobody to wait for in an election.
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

// etcdFlags are those with which kube-apiserver uses the embedded etcd.
func etcdFlags(dir dataDir, etcd *embed.Etcd) map[string]string {
	return map[string]string{
		"etcd-servers":  etcdEndpoint(etcd),
		"etcd-cafile":   dir.cert(etcdCA),
		"etcd-certfile": dir.cert(etcdClientPair),
		"etcd-keyfile":  dir.key(etcdClientPair),
	}
}
