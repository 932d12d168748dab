package main

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/util/webhook"
	"k8s.io/client-go/util/cert"
)

// fixedEndpoint resolves every Service to one host and port. If it is empty, no Service has endpoints.
type fixedEndpoint string

func (e fixedEndpoint) ResolveEndpoint(string, string, int32) (*url.URL, error) {
	if e == "" {
		return nil, errors.New("no endpoints available")
	}
	return &url.URL{Scheme: "https", Host: string(e)}, nil
}

const webhookHost = "hooks.shop.svc"

// newCertificate returns a serving certificate for webhookHost, and the bundle that verifies it.
func newCertificate(t *testing.T) (_ tls.Certificate, caBundle []byte) {
	t.Helper()
	chain, key, err := cert.GenerateSelfSignedCertKey(webhookHost, nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	pair, err := tls.X509KeyPair(chain, key)
	if err != nil {
		t.Fatal(err)
	}
	return pair, chain
}

// callWebhook sends a review with the API server's own client for webhooks, and returns the answer or the error.
func callWebhook(t *testing.T, router webhookRouter, caBundle []byte) string {
	t.Helper()
	clients, clientsErr := webhook.NewClientManager([]schema.GroupVersion{admissionv1.SchemeGroupVersion}, admissionv1.AddToScheme)
	configs, configsErr := webhook.NewDefaultAuthenticationInfoResolver("")
	if err := errors.Join(clientsErr, configsErr); err != nil {
		t.Fatal(err)
	}
	clients.SetAuthenticationInfoResolver(router.wrap(configs))
	clients.SetServiceResolver(webhook.NewDefaultServiceResolver())
	service := &webhook.ClientConfigService{Namespace: "shop", Name: "hooks"}
	client, err := clients.HookClient(webhook.ClientConfig{Service: service, CABundle: caBundle})
	if err != nil {
		return err.Error()
	}
	review := &admissionv1.AdmissionReview{Request: &admissionv1.AdmissionRequest{UID: "1"}}
	answer, err := client.Post().Body(review).DoRaw(t.Context())
	if err != nil {
		return err.Error()
	}
	return string(answer)
}

func TestOnlyWebhooksWhosePodsAreSimulatedArePassedOver(t *testing.T) {
	certificate, caBundle := newCertificate(t)
	_, otherCA := newCertificate(t)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, "answered by "+r.Host)
	}))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	server.StartTLS()
	defer server.Close()
	served := fixedEndpoint(server.Listener.Addr().String())

	type nodeLister = func(context.Context) ([]corev1.Node, error)
	noRealNode := func(context.Context) ([]corev1.Node, error) { return nil, nil }
	oneRealNode := func(context.Context) ([]corev1.Node, error) { return []corev1.Node{{}}, nil }
	unreadable := func(context.Context) ([]corev1.Node, error) { return nil, errors.New("the nodes cannot be read") }
	// The simulated address is on loopback, so that a mistake in the router sends nothing to another host.
	const simulatedPod = "127.0.0.2:1"
	clusterCIDRs := []netip.Prefix{netip.MustParsePrefix("127.0.0.2/32")}
	const allowed, advised = `"allowed":true`, "muster up --ignore-webhooks"
	for _, test := range []struct {
		name              string
		endpoint          fixedEndpoint
		nodes             nodeLister
		withFlag, without string
	}{
		{"a simulated pod", simulatedPod, noRealNode, allowed, advised},
		{"a simulated pod beside a real node", simulatedPod, oneRealNode, allowed, advised},
		{"no pod yet", "", noRealNode, allowed, advised},
		{"no pod, which a real node could run", "", oneRealNode, "no endpoints available", "no endpoints available"},
		{"a server that is no pod", served, noRealNode, "answered by " + webhookHost, "answered by " + webhookHost},
		{"a pod on an unknown node", simulatedPod, unreadable, "cannot be read", "cannot be read"},
		{"no pod, and unknown nodes", "", unreadable, "cannot be read", "cannot be read"},
	} {
		for passOver, want := range map[bool]string{true: test.withFlag, false: test.without} {
			dialer := clusterDialer{clusterCIDRs: clusterCIDRs, realNodes: test.nodes}
			router := webhookRouter{endpoints: test.endpoint, dialer: dialer, passOver: passOver, clusterCA: otherCA}
			got := callWebhook(t, router, caBundle)
			if !strings.Contains(got, want) || want != advised && strings.Contains(got, advised) {
				t.Errorf("%s, with --ignore-webhooks=%t: got %s, want %q", test.name, passOver, got, want)
			}
		}
	}

	placeholder := []byte("\n")
	for endpoint, want := range map[fixedEndpoint]string{simulatedPod: allowed, served: "unknown authority"} {
		dialer := clusterDialer{clusterCIDRs: clusterCIDRs, realNodes: noRealNode}
		router := webhookRouter{endpoints: endpoint, dialer: dialer, passOver: true, clusterCA: otherCA}
		if got := callWebhook(t, router, placeholder); !strings.Contains(got, want) {
			t.Errorf("%s, with a placeholder for the caBundle: got %s, want %q", endpoint, got, want)
		}
	}
}
