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

// nodeCredentials are what muster-apiserver issues for a node, in PEM.
type nodeCredentials struct {
	KubeletCA               []byte
	Kubelet, Serving, Proxy keyPair
	Error                   string
}

type keyPair struct{ Cert, Key []byte }

// ServerForNodes is the API server's URL as another host would use it.
func (f Folder) ServerForNodes() (*url.URL, error) {
	state, recordErr := f.existingState()
	config, configErr := f.RESTConfig()
	if recordErr != nil || configErr != nil {
		return nil, cmp.Or(recordErr, configErr)
	}
	server, err := url.Parse(config.Host)
	if err != nil || !state.Listen.Addr().IsUnspecified() {
		return server, err
	}
	address, err := utilnet.ChooseHostInterface()
	server.Host = net.JoinHostPort(address.String(), server.Port())
	return server, err
}

// Join makes a new folder with the credentials and configuration of a node's kubelet and kube-proxy.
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
	for name, data := range map[string][]byte{
		"kubelet.yaml": []byte(kubeletConfig), "kubelet.kubeconfig": kubelet,
		"kubelet.crt": issued.Serving.Cert, "kubelet.key": issued.Serving.Key, "kubelet-ca.crt": issued.KubeletCA,
		"kube-proxy.yaml": fmt.Appendf(nil, proxyConfig, node), "kube-proxy.kubeconfig": proxy,
	} {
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
	output, err := exec.CommandContext(ctx, program, "--dir", string(f), "--issue-node", node).Output()
	if decodeErr := json.NewDecoder(bytes.NewReader(output)).Decode(&issued); issued.Error != "" {
		return issued, errors.New(issued.Error)
	} else if err = cmp.Or(err, decodeErr); err != nil {
		return issued, fmt.Errorf("%s: %w", program, err)
	}
	return issued, nil
}
