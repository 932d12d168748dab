package localcluster

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

const kubeletConfig = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication:
  anonymous: {enabled: false}
  webhook: {enabled: true}
  x509: {clientCAFile: kubelet-ca.crt}
authorization: {mode: Webhook}
tlsCertFile: kubelet.crt
tlsPrivateKeyFile: kubelet.key
clusterDomain: cluster.local
`

const proxyConfig = `apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
hostnameOverride: %q
clientConnection: {kubeconfig: kube-proxy.kubeconfig}
detectLocalMode: NodeCIDR
`

// nodeCredentials is the JSON that "muster-apiserver --issue-node" prints. Certificates and keys are in PEM.
type nodeCredentials struct {
	// KubeletCA is the CA with which the kubelet verifies the API server's client certificate.
	KubeletCA []byte
	// Kubelet and Proxy are the client certificates of the kubelet and kube-proxy. Serving is the kubelet's
	// server certificate.
	Kubelet, Serving, Proxy keyPair
	// Error is set instead of the other fields if nothing could be issued.
	Error string
}

type keyPair struct{ Cert, Key []byte }

// ServerForNodes returns the URL at which another host reaches the API server. If the server listens on all
// addresses, the URL has the address of this machine's default interface.
func (f Folder) ServerForNodes() (*url.URL, error) {
	state, err := f.existingState()
	if err != nil {
		return nil, err
	}
	config, err := f.RESTConfig()
	if err != nil {
		return nil, err
	}
	server, err := url.Parse(config.Host)
	if err != nil || !state.Listen.Addr().IsUnspecified() {
		return server, err
	}
	address, err := utilnet.ChooseHostInterface()
	server.Host = net.JoinHostPort(address.String(), server.Port())
	return server, err
}

// Join writes the credentials and configuration for a real node's kubelet and kube-proxy to the folder output,
// which must not exist yet.
func (f Folder) Join(ctx context.Context, node string, server *url.URL, output string) error {
	issued, err := f.issueNodeCredentials(ctx, node)
	if err != nil {
		return err
	}
	admin, err := f.RESTConfig()
	if err != nil {
		return err
	}
	kubeconfig := func(pair keyPair) ([]byte, error) {
		const name = "muster"
		return clientcmd.Write(clientcmdapi.Config{
			Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: server.String(), CertificateAuthorityData: admin.CAData}},
			AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {ClientCertificateData: pair.Cert, ClientKeyData: pair.Key}},
			Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
			CurrentContext: name,
		})
	}
	kubelet, kubeletErr := kubeconfig(issued.Kubelet)
	proxy, proxyErr := kubeconfig(issued.Proxy)
	if err := errors.Join(kubeletErr, proxyErr); err != nil {
		return err
	}
	if err := os.Mkdir(output, 0o700); err != nil {
		return fmt.Errorf("%w; choose another --output-dir", err)
	}
	files := map[string][]byte{
		"kubelet.yaml":          []byte(kubeletConfig),
		"kubelet.kubeconfig":    kubelet,
		"kubelet.crt":           issued.Serving.Cert,
		"kubelet.key":           issued.Serving.Key,
		"kubelet-ca.crt":        issued.KubeletCA,
		"kube-proxy.yaml":       fmt.Appendf(nil, proxyConfig, node),
		"kube-proxy.kubeconfig": proxy,
	}
	for name, data := range files {
		if err := os.WriteFile(filepath.Join(output, name), data, 0o600); err != nil {
			return errors.Join(err, os.RemoveAll(output))
		}
	}
	return nil
}

func (f Folder) issueNodeCredentials(ctx context.Context, node string) (issued nodeCredentials, err error) {
	program, err := FindAPIServer()
	if err != nil {
		return issued, err
	}
	output, runErr := exec.CommandContext(ctx, program, "--dir", string(f), "--issue-node", node).Output()
	decodeErr := json.NewDecoder(bytes.NewReader(output)).Decode(&issued)
	// The program's own message says more than its exit status does.
	if issued.Error != "" {
		return issued, errors.New(issued.Error)
	}
	if err := cmp.Or(runErr, decodeErr); err != nil {
		return issued, fmt.Errorf("%s: %w", program, err)
	}
	return issued, nil
}
