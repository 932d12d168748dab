package main

import (
	"crypto/x509/pkix"
	"encoding/json"
	"errors"
	"os"
	"time"
)

// nodeCertValidity is shorter than certValidity, because a node's certificates leave this machine and cannot
// be revoked.
const nodeCertValidity = 365 * 24 * time.Hour

// nodeCredentials is the output of --issue-node. The muster command reads it by these field names.
type nodeCredentials struct {
	// KubeletCA lets the kubelet verify the API server's client certificate.
	KubeletCA []byte
	// Kubelet and Proxy are the client certificates of the kubelet and kube-proxy. Serving is the kubelet's
	// serving certificate.
	Kubelet, Serving, Proxy pemPair
}

// printNodeCredentials issues what a node's kubelet and kube-proxy need, and stores none of it.
func printNodeCredentials(dir dataDir, node string) error {
	clusterSigner, clusterErr := loadCA(dir, clusterCA)
	kubeletSigner, kubeletErr := loadCA(dir, kubeletCA)
	kubeletCACert, readErr := os.ReadFile(dir.cert(kubeletCA))
	if err := errors.Join(clusterErr, kubeletErr, readErr); err != nil {
		return err
	}
	subject := pkix.Name{CommonName: "system:node:" + node, Organization: []string{"system:nodes"}}
	kubeletRequest := certRequest{subject: subject, usages: clientAuth}
	servingRequest := certRequest{subject: subject, usages: serverAuth, dnsNames: []string{node}}
	proxyRequest := certRequest{subject: pkix.Name{CommonName: "system:kube-proxy"}, usages: clientAuth}

	kubelet, kubeletErr := kubeletRequest.issue(clusterSigner, nodeCertValidity)
	serving, servingErr := servingRequest.issue(kubeletSigner, nodeCertValidity)
	proxy, proxyErr := proxyRequest.issue(clusterSigner, nodeCertValidity)
	if err := errors.Join(kubeletErr, servingErr, proxyErr); err != nil {
		return err
	}
	credentials := nodeCredentials{KubeletCA: kubeletCACert, Kubelet: kubelet, Serving: serving, Proxy: proxy}
	return json.NewEncoder(os.Stdout).Encode(credentials)
}
