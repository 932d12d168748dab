package main

import (
	"crypto/x509/pkix"
	"encoding/json"
	"errors"
	"os"
	"time"
)

// nodeCertificateLife is short beside the others, since these leave the machine and cannot be revoked.
const nodeCertificateLife = 365 * 24 * time.Hour

// printNodeCredentials issues what a node's kubelet and kube-proxy need, and stores none of it.
func printNodeCredentials(dir folder, node string) error {
	clusterSigner, clusterErr := loadAuthority(dir, clusterCA)
	kubeletSigner, kubeletErr := loadAuthority(dir, kubeletCA)
	kubeletCACert, readErr := os.ReadFile(dir.cert(kubeletCA))
	if err := errors.Join(clusterErr, kubeletErr, readErr); err != nil {
		return err
	}
	subject := pkix.Name{CommonName: "system:node:" + node, Organization: []string{"system:nodes"}}
	kubelet, kubeletErr := leaf{subject: subject, usages: clientUse}.issue(clusterSigner, nodeCertificateLife)
	serving, servingErr := leaf{subject: subject, usages: serverUse, dnsNames: []string{node}}.issue(kubeletSigner, nodeCertificateLife)
	proxy, proxyErr := leaf{subject: pkix.Name{CommonName: "system:kube-proxy"}, usages: clientUse}.issue(clusterSigner, nodeCertificateLife)
	if err := errors.Join(kubeletErr, servingErr, proxyErr); err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(struct {
		KubeletCA               []byte
		Kubelet, Serving, Proxy pemPair
	}{kubeletCACert, kubelet, serving, proxy})
}
