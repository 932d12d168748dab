package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"

	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/util/webhook"
	"k8s.io/client-go/rest"
	"k8s.io/kubernetes/cmd/kube-apiserver/app"
)

// webhookPlugin is an admission plugin that calls webhooks.
type webhookPlugin interface {
	SetServiceResolver(webhook.ServiceResolver)
	SetAuthenticationInfoResolverWrapper(webhook.AuthenticationInfoResolverWrapper)
}

// webhookPlugins is an admission decorator that only collects such plugins. kube-apiserver offers no other way to
// reach them.
type webhookPlugins []webhookPlugin

func (p *webhookPlugins) Decorate(plugin admission.Interface, _ string) admission.Interface {
	if caller, ok := plugin.(webhookPlugin); ok {
		*p = append(*p, caller)
	}
	return plugin
}

// webhookRouter sends each call for a webhook's Service to one of the Service's endpoints. If the webhook's pods are
// simulated, the call is passed over or fails with the reason. Calls to a webhook that has a URL never come here.
type webhookRouter struct {
	endpoints webhook.ServiceResolver
	dialer    clusterDialer
	// passOver is true with --ignore-webhooks.
	passOver bool
	// clusterCA is the cluster's CA certificate, in PEM.
	clusterCA []byte
}

// routeWebhooks puts a webhookRouter in charge of admission and conversion webhooks.
func routeWebhooks(config *app.Config, plugins webhookPlugins, dialer clusterDialer, s settings) error {
	caPEM, err := os.ReadFile(s.dir.cert(clusterCA))
	if err != nil {
		return err
	}
	conversion := &config.ApiExtensions.ExtraConfig
	router := webhookRouter{endpoints: conversion.ServiceResolver, dialer: dialer, passOver: s.ignoreWebhooks, clusterCA: caPEM}
	// The API server resolves a Service before the router sees the call, and gives up if it has no endpoints. The
	// default resolver returns the Service's own host name, which leaves the choice of an endpoint to the router.
	unresolved := webhook.NewDefaultServiceResolver()
	for _, plugin := range plugins {
		plugin.SetServiceResolver(unresolved)
		plugin.SetAuthenticationInfoResolverWrapper(router.wrap)
	}
	stockWrapper := conversion.AuthResolverWrapper
	conversion.ServiceResolver = unresolved
	conversion.AuthResolverWrapper = func(configs webhook.AuthenticationInfoResolver) webhook.AuthenticationInfoResolver {
		return router.wrap(stockWrapper(configs))
	}
	return nil
}

// wrap adds the router to the client configuration of each webhook that has a Service.
func (r webhookRouter) wrap(configs webhook.AuthenticationInfoResolver) webhook.AuthenticationInfoResolver {
	configForService := func(name, namespace string, port int) (*rest.Config, error) {
		config, err := configs.ClientConfigForService(name, namespace, port)
		if err != nil {
			return nil, err
		}
		config = rest.CopyConfig(config)
		// Some charts have a placeholder as the caBundle, which one of their pods replaces. The API server appends
		// the bundle to CAData, and builds no client at all unless the result holds a certificate.
		if r.passOver && len(config.CAData) == 0 && config.CAFile == "" && !config.Insecure {
			config.CAData = slices.Clone(r.clusterCA)
		}
		config.Wrap(func(next http.RoundTripper) http.RoundTripper {
			return serviceTransport{router: r, namespace: namespace, name: name, port: int32(port), next: next}
		})
		return config, nil
	}
	return &webhook.AuthenticationInfoResolverDelegator{
		ClientConfigForFunc:        configs.ClientConfigFor,
		ClientConfigForServiceFunc: configForService,
	}
}

// serviceTransport makes the calls to one port of one Service.
type serviceTransport struct {
	router          webhookRouter
	namespace, name string
	port            int32
	next            http.RoundTripper
}

func (t serviceTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	endpoint, err := t.realEndpoint(request.Context())
	if err == nil {
		routed := request.Clone(request.Context())
		routed.Host = request.URL.Host
		routed.URL.Host = endpoint.Host
		return t.next.RoundTrip(routed)
	}
	defer request.Body.Close()
	if !errors.Is(err, errSimulated) {
		return nil, err
	}
	if !t.router.passOver {
		return nil, fmt.Errorf("%w; start the cluster with \"muster up --ignore-webhooks\" to pass over such webhooks", err)
	}
	return passOver(request, fmt.Sprintf("passed over a webhook of the Service %s/%s: %v", t.namespace, t.name, errSimulated))
}

// realEndpoint chooses an endpoint of the Service. Its error wraps errSimulated if the webhook's pods are simulated.
func (t serviceTransport) realEndpoint(ctx context.Context) (*url.URL, error) {
	endpoint, resolveErr := t.router.endpoints.ResolveEndpoint(t.namespace, t.name, t.port)
	if resolveErr != nil {
		// The pods are not ready, or do not exist yet. Only without real nodes is it certain that they will be simulated.
		nodes, err := t.router.dialer.realNodes(ctx)
		if err != nil || len(nodes) > 0 {
			return nil, errors.Join(resolveErr, err)
		}
		return nil, fmt.Errorf("%w, and %w", resolveErr, errSimulated)
	}
	simulated, err := t.router.dialer.isSimulated(ctx, endpoint.Host)
	if simulated {
		return nil, notListeningError(endpoint.Host)
	}
	return endpoint, err
}
