package main

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"slices"
	"time"

	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// These are the names of the key pairs in the pki directory. etcd, the kubelets and the front proxy each have
// their own CA, so that they do not trust the certificates of the cluster's ordinary clients.
const (
	clusterCA         = "ca"
	servingPair       = "apiserver"
	adminPair         = "admin"
	enginePair        = "engine"
	kubeletCA         = "kubelet-ca"
	kubeletClientPair = "kubelet-client"
	etcdCA            = "etcd-ca"
	etcdServerPair    = "etcd-server"
	etcdClientPair    = "etcd-client"
	frontProxyCA      = "front-proxy-ca"
	frontProxyPair    = "front-proxy-client"
	serviceAccountKey = "service-account"
)

const certValidity = 10 * 365 * 24 * time.Hour

var (
	clientAuth = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}
	serverAuth = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
)

type pemPair struct{ Cert, Key []byte }

// certRequest describes a certificate for a CA to issue. Its name is the base name of the files to store it in.
type certRequest struct {
	name     string
	subject  pkix.Name
	dnsNames []string
	ips      []net.IP
	usages   []x509.ExtKeyUsage
}

// adminCredentials are what a kubeconfig needs.
type adminCredentials struct {
	caCert []byte
	client pemPair
}

// certRequestsByCA lists the control plane's certificates under the name of the CA that signs them.
func certRequestsByCA(listen netip.Addr) map[string][]certRequest {
	masters := []string{"system:masters"}
	kubernetesServiceIP := serviceCIDR.Addr().Next().AsSlice()
	return map[string][]certRequest{
		clusterCA: {
			{name: adminPair, subject: pkix.Name{CommonName: "muster-admin", Organization: masters}, usages: clientAuth},
			// The engine authenticates as a service account of kube-system, so that API Priority and Fairness
			// gives it the same share as it would get in a pod.
			{name: enginePair, subject: pkix.Name{CommonName: "system:serviceaccount:kube-system:muster-up"}, usages: clientAuth},
			{
				name:    servingPair,
				subject: pkix.Name{CommonName: "kube-apiserver"},
				usages:  serverAuth,
				dnsNames: []string{
					"localhost", "kubernetes", "kubernetes.default", "kubernetes.default.svc",
					"kubernetes.default.svc.cluster.local",
				},
				ips: append(listenerIPs(listen), loopback, kubernetesServiceIP),
			},
		},
		etcdCA: {
			{name: etcdClientPair, subject: pkix.Name{CommonName: "etcd-client"}, usages: clientAuth},
			{
				name:    etcdServerPair,
				subject: pkix.Name{CommonName: "etcd"},
				usages:  slices.Concat(serverAuth, clientAuth),
				ips:     []net.IP{loopback},
			},
		},
		kubeletCA: {
			{name: kubeletClientPair, subject: pkix.Name{CommonName: "kube-apiserver", Organization: masters}, usages: clientAuth},
		},
		frontProxyCA: {
			{name: frontProxyPair, subject: pkix.Name{CommonName: frontProxyPair}, usages: clientAuth},
		},
	}
}

// issueCredentials writes the pki directory. It reuses the CAs and the service account key of earlier runs, so
// that existing kubeconfigs and tokens stay valid, and reissues every other certificate.
func issueCredentials(dir dataDir, listen netip.Addr) (adminCredentials, error) {
	for caName, requests := range certRequestsByCA(listen) {
		if err := issueAndStore(dir, caName, requests); err != nil {
			return adminCredentials{}, err
		}
	}
	if _, _, err := keyutil.LoadOrGenerateKeyFile(dir.key(serviceAccountKey)); err != nil {
		return adminCredentials{}, err
	}
	caCert, caErr := os.ReadFile(dir.cert(clusterCA))
	cert, certErr := os.ReadFile(dir.cert(adminPair))
	key, keyErr := os.ReadFile(dir.key(adminPair))
	return adminCredentials{caCert, pemPair{cert, key}}, errors.Join(caErr, certErr, keyErr)
}

func issueAndStore(dir dataDir, caName string, requests []certRequest) error {
	ca, err := loadOrCreateCA(dir, caName)
	if err != nil {
		return err
	}
	for _, request := range requests {
		pair, err := request.issue(ca, certValidity)
		if err != nil {
			return err
		}
		if err := pair.store(dir, request.name); err != nil {
			return err
		}
	}
	return nil
}

// listenerIPs returns the addresses at which a listener can be reached. For an unspecified address, such as
// 0.0.0.0, these are the addresses of all network interfaces.
func listenerIPs(listen netip.Addr) (ips []net.IP) {
	if !listen.IsUnspecified() {
		return []net.IP{listen.AsSlice()}
	}
	addresses, _ := net.InterfaceAddrs()
	for _, address := range addresses {
		if network, ok := address.(*net.IPNet); ok {
			ips = append(ips, network.IP)
		}
	}
	return ips
}

func loadOrCreateCA(dir dataDir, name string) (tls.Certificate, error) {
	if _, err := os.Stat(dir.cert(name)); errors.Is(err, fs.ErrNotExist) {
		if err := createCA(dir, name); err != nil {
			return tls.Certificate{}, err
		}
	}
	return loadCA(dir, name)
}

func createCA(dir dataDir, name string) error {
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "muster-" + name},
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
		IsCA:                  true,
		BasicConstraintsValid: true,
	}
	pair, err := sign(template, template, nil, certValidity)
	if err != nil {
		return err
	}
	return pair.store(dir, name)
}

func loadCA(dir dataDir, name string) (tls.Certificate, error) {
	ca, err := tls.LoadX509KeyPair(dir.cert(name), dir.key(name))
	if err != nil {
		return ca, fmt.Errorf("reading %s: %w", dir.cert(name), err)
	}
	return ca, nil
}

func (r certRequest) issue(ca tls.Certificate, validity time.Duration) (pemPair, error) {
	template := &x509.Certificate{
		Subject:     r.subject,
		DNSNames:    r.dnsNames,
		IPAddresses: r.ips,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: r.usages,
	}
	return sign(template, ca.Leaf, ca.PrivateKey, validity)
}

// sign generates a key and a certificate for it. If signer is nil, the certificate is self-signed.
func sign(template, parent *x509.Certificate, signer crypto.PrivateKey, validity time.Duration) (pemPair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return pemPair{}, err
	}
	if signer == nil {
		signer = key
	}
	template.NotBefore = time.Now().Add(-time.Hour) // allows for clock skew
	template.NotAfter = time.Now().Add(validity)
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	if err != nil {
		return pemPair{}, err
	}
	certPEM, certErr := certutil.EncodeCertificates(&x509.Certificate{Raw: der})
	keyPEM, keyErr := keyutil.MarshalPrivateKeyToPEM(key)
	return pemPair{certPEM, keyPEM}, errors.Join(certErr, keyErr)
}

// store writes the key first, so that a certificate on disk always has its key.
func (p pemPair) store(dir dataDir, name string) error {
	if err := writePrivateFile(dir.key(name), p.Key); err != nil {
		return err
	}
	return writePrivateFile(dir.cert(name), p.Cert)
}
