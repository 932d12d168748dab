package main

import (
	"context"
	"net"
	"net/url"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/server/v3/embed"
)

// startEtcd runs a single member that admits only holders of the etcd client
// certificate, and records its address in the folder for etcdctl.
func startEtcd(ctx context.Context, dir folder) (*embed.Etcd, error) {
	freePort := []url.URL{{Scheme: "https", Host: net.JoinHostPort(loopback.String(), "0")}}

	config := embed.NewConfig()
	config.Dir = dir.path("etcd")
	config.ListenClientUrls, config.AdvertiseClientUrls = freePort, freePort
	config.ListenPeerUrls = nil
	config.ClientTLSInfo = transport.TLSInfo{
		CertFile:       dir.cert(etcdServerPair),
		KeyFile:        dir.key(etcdServerPair),
		TrustedCAFile:  dir.cert(etcdCA),
		ClientCertAuth: true,
	}
	// With an address of its own for HTTP, etcd serves gRPC directly, which is faster.
	config.ListenClientHttpUrls = []url.URL{{Scheme: "https", Host: "localhost:0"}}
	config.EnableGRPCGateway = false
	// A lone member has nobody to wait for in an election.
	config.TickMs, config.ElectionMs = 10, 50
	config.LogLevel = "error"

	etcd, err := embed.StartEtcd(config)
	if err != nil {
		return nil, err
	}
	select {
	case <-etcd.Server.ReadyNotify():
		err = writePrivate(dir.path("etcd-endpoint"), []byte(etcdEndpoint(etcd)+"\n"))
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

func etcdEndpoint(etcd *embed.Etcd) string {
	return "https://" + etcd.Clients[0].Addr().String()
}
