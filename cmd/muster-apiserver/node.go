package main

import (
	"crypto/x509/pkix"
	"encoding/json"
	"errors"
	"os"
	"time"
)

// nodeCertValidity is short beside the others, since these leave the machine and cannot be revoked.
const nodeCertValidity = 365 * 24 * time.Hour

// printNodeCredentials issues what a node's kubelet and kube-proxy need, and stores none of it.
func printNodeCredentials(dir dataDir, node string) error {
	clusterSigner, clusterErr := loadCA(dir, clusterCA)
	kubeletSigner, kubeletErr := loadCA(dir, kubeletCA)
	kubeletCACert, readErr := os.ReadFile(dir.cert(kubeletCA))
	if err := errors.Join(clusterErr, kubeletErr, readErr); err != nil {
		return err
	}
	subject := pkix.Name{CommonName: "system:node:" + node, Organization: []string{"system:nodes"}}
	kubelet, kubeletErr := certRequest{subject: subject, usages: clientAuth}.issue(clusterSigner, nodeCertValidity)
	serving, servingErr := certRequest{subject: subject, usages: serverAuth, dnsNames: []string{node}}.issue(kubeletSigner, nodeCertValidity)
	proxy, proxyErr := certRequest{subject: pkix.Name{CommonName: "system:kube-proxy"}, usages: clientAuth}.issue(clusterSigner, nodeCertValidity)
	if err := errors.Join(kubeletErr, servingErr, proxyErr); err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(struct {
		KubeletCA               []byte
		Kubelet, Serving, Proxy pemPair
	}{kubeletCACert, kubelet, serving, proxy})
}
