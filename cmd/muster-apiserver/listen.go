package main

import (
	"context"
	"fmt"
	"net"
	"net/url"

	"k8s.io/client-go/tools/clientcmd"
)

// listen opens the API server's listener. If --listen has port 0, it tries the port of the previous run first, so
// that copies of the kubeconfig keep working, and otherwise takes a free port.
func listen(ctx context.Context, s settings) (net.Listener, error) {
	host := s.listen.Addr().String()
	if port := previousPort(s.dir); port != "" && s.listen.Port() == 0 {
		if listener, err := listenOn(ctx, host, port); err == nil {
			return listener, nil
		}
	}
	listener, err := listenOn(ctx, host, fmt.Sprint(s.listen.Port()))
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --listen", err)
	}
	return listener, nil
}

func listenOn(ctx context.Context, host, port string) (net.Listener, error) {
	return new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(host, port))
}

// previousPort returns the port in the kubeconfig that the previous run wrote, or "".
func previousPort(dir dataDir) string {
	config, err := clientcmd.LoadFromFile(dir.kubeconfig())
	if err != nil || config.Clusters[contextName] == nil {
		return ""
	}
	server, err := url.Parse(config.Clusters[contextName].Server)
	if err != nil {
		return ""
	}
	return server.Port()
}

// serverURL returns the URL at which clients on this host reach the listener.
func serverURL(listener net.Listener) string {
	address := *listener.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		address.IP = loopback
	}
	return "https://" + address.String()
}
