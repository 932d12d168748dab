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
	"os"
	"time"

	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// Names of the key pairs in the pki folder. etcd and the front proxy have
// authorities of their own, so that no client of the cluster is trusted by them.
const (
	clusterCA         = "ca"
	servingPair       = "apiserver"
	adminPair         = "admin"
	etcdCA            = "etcd-ca"
	etcdServerPair    = "etcd-server"
	etcdClientPair    = "etcd-client"
	frontProxyCA      = "front-proxy-ca"
	frontProxyPair    = "front-proxy-client"
	serviceAccountKey = "service-account"
)

const certificateLife = 10 * 365 * 24 * time.Hour

type pemPair struct{ cert, key []byte }

type leaf struct {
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

// issueCredentials keeps the authorities and the service account key from one
// start to the next, so old kubeconfigs and tokens stay good, and issues the rest afresh.
func issueCredentials(dir folder) (adminCredentials, error) {
	client := []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}
	server := []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	leaves := map[string][]leaf{
		clusterCA: {
			{name: adminPair, subject: pkix.Name{CommonName: "muster-admin", Organization: []string{"system:masters"}}, usages: client},
			{
				name: servingPair, subject: pkix.Name{CommonName: "kube-apiserver"}, usages: server,
				dnsNames: []string{"localhost", "kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local"},
				ips:      []net.IP{loopback, serviceRange.Addr().Next().AsSlice()},
			},
		},
		etcdCA: {
			{name: etcdClientPair, subject: pkix.Name{CommonName: "etcd-client"}, usages: client},
			{name: etcdServerPair, subject: pkix.Name{CommonName: "etcd"}, usages: append(server, client...), ips: []net.IP{loopback}},
		},
		frontProxyCA: {{name: frontProxyPair, subject: pkix.Name{CommonName: frontProxyPair}, usages: client}},
	}
	for name, signed := range leaves {
		ca, err := authority(dir, name)
		if err != nil {
			return adminCredentials{}, err
		}
		for _, l := range signed {
			if err := issue(dir, ca, l); err != nil {
				return adminCredentials{}, err
			}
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

func authority(dir folder, name string) (tls.Certificate, error) {
	if _, err := os.Stat(dir.cert(name)); errors.Is(err, fs.ErrNotExist) {
		template := &x509.Certificate{
			Subject:               pkix.Name{CommonName: "muster-" + name},
			KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
			IsCA:                  true,
			BasicConstraintsValid: true,
		}
		if err := sign(dir, name, template, template, nil); err != nil {
			return tls.Certificate{}, err
		}
	}
	ca, err := tls.LoadX509KeyPair(dir.cert(name), dir.key(name))
	if err != nil {
		return ca, fmt.Errorf("reading %s: %w", dir.cert(name), err)
	}
	return ca, nil
}

func issue(dir folder, ca tls.Certificate, l leaf) error {
	template := &x509.Certificate{
		Subject:     l.subject,
		DNSNames:    l.dnsNames,
		IPAddresses: l.ips,
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: l.usages,
	}
	return sign(dir, l.name, template, ca.Leaf, ca.PrivateKey)
}

// sign stores a new key and its certificate. With no signer, the key signs itself.
func sign(dir folder, name string, template, parent *x509.Certificate, signer crypto.PrivateKey) error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	if signer == nil {
		signer = key
	}
	template.NotBefore = time.Now().Add(-time.Hour)
	template.NotAfter = time.Now().Add(certificateLife)
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	if err != nil {
		return err
	}
	certPEM, certErr := certutil.EncodeCertificates(&x509.Certificate{Raw: der})
	keyPEM, keyErr := keyutil.MarshalPrivateKeyToPEM(key)
	if err := errors.Join(certErr, keyErr); err != nil {
		return err
	}
	// The key goes first: a certificate on disk then always has its key.
	if err := writePrivate(dir.key(name), keyPEM); err != nil {
		return err
	}
	return writePrivate(dir.cert(name), certPEM)
}
