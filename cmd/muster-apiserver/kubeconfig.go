package main

import (
	"context"
	"net"
	"net/url"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

const contextName = "muster"

func writeKubeconfig(dir folder, server string, admin adminCredentials) error {
	data, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{contextName: {Server: server, CertificateAuthorityData: admin.caCert}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{contextName: {ClientCertificateData: admin.client.cert, ClientKeyData: admin.client.key}},
		Contexts:       map[string]*clientcmdapi.Context{contextName: {Cluster: contextName, AuthInfo: contextName}},
		CurrentContext: contextName,
	})
	if err != nil {
		return err
	}
	return writePrivate(dir.kubeconfig(), data)
}

// listen prefers the port of the last start, so that copies of the kubeconfig
// keep working, and otherwise takes a free one.
func listen(ctx context.Context, dir folder) (net.Listener, error) {
	if port := previousPort(dir); port != "" {
		if listener, err := listenOn(ctx, port); err == nil {
			return listener, nil
		}
	}
	return listenOn(ctx, "0")
}

func listenOn(ctx context.Context, port string) (net.Listener, error) {
	return new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(loopback.String(), port))
}

func previousPort(dir folder) string {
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
