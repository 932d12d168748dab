package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"

	"github.com/spf13/pflag"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/server/egressselector"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/rest"
	cliflag "k8s.io/component-base/cli/flag"
	logsapi "k8s.io/component-base/logs/api/v1"
	"k8s.io/kubernetes/cmd/kube-apiserver/app"
	"k8s.io/kubernetes/cmd/kube-apiserver/app/options"
)

// runFunc runs a server until the context ends or the server fails.
type runFunc func(context.Context) error

// apiserverDefaults returns the kube-apiserver flags that apply unless --apiserver-arg overrides them.
func apiserverDefaults(s settings) map[string]string {
	dir := s.dir
	address := s.listen.Addr()
	flags := map[string]string{
		"allow-privileged":                        "true",
		"anonymous-auth":                          "false",
		"authorization-mode":                      "Node,RBAC",
		"bind-address":                            address.String(),
		"client-ca-file":                          dir.cert(clusterCA),
		"enable-admission-plugins":                "NodeRestriction",
		"enable-aggregator-routing":               "true", // this host need not route Service addresses
		"etcd-servers":                            s.etcdServers,
		"kubelet-certificate-authority":           dir.cert(kubeletCA),
		"kubelet-client-certificate":              dir.cert(kubeletClientPair),
		"kubelet-client-key":                      dir.key(kubeletClientPair),
		"kubelet-preferred-address-types":         "Hostname,InternalIP",
		"proxy-client-cert-file":                  dir.cert(frontProxyPair),
		"proxy-client-key-file":                   dir.key(frontProxyPair),
		"requestheader-allowed-names":             frontProxyPair,
		"requestheader-client-ca-file":            dir.cert(frontProxyCA),
		"requestheader-extra-headers-prefix":      "X-Remote-Extra-",
		"requestheader-group-headers":             "X-Remote-Group",
		"requestheader-username-headers":          "X-Remote-User",
		"service-account-issuer":                  "https://kubernetes.default.svc.cluster.local",
		"service-account-key-file":                dir.key(serviceAccountKey),
		"service-account-signing-key-file":        dir.key(serviceAccountKey),
		"service-cluster-ip-range":                serviceCIDR.String(),
		"shutdown-watch-termination-grace-period": "1s",
		"tls-cert-file":                           dir.cert(servingPair),
		"tls-private-key-file":                    dir.key(servingPair),
	}
	if address.IsLoopback() {
		// The API rejects Endpoints with a loopback address, so the "kubernetes" Service gets none.
		flags["advertise-address"] = address.String()
		flags["endpoint-reconciler-type"] = "none"
	}
	return flags
}

// newAPIServer configures kube-apiserver, and returns the function that runs it.
func newAPIServer(ctx context.Context, s settings, listener net.Listener, defaults map[string]string) (runFunc, error) {
	opts := options.NewServerRunOptions()
	if err := setFlags(opts.Flags(), s.apiserverArgs, defaults); err != nil {
		return nil, err
	}
	opts.SecureServing.Listener = listener
	opts.SecureServing.BindPort = listener.Addr().(*net.TCPAddr).Port

	if err := opts.GenericServerRunOptions.ComponentGlobalsRegistry.Set(); err != nil {
		return nil, err
	}
	if err := logsapi.ValidateAndApply(opts.Logs, utilfeature.DefaultFeatureGate); err != nil {
		return nil, err
	}
	rest.SetDefaultWarningHandler(rest.NoWarnings{})
	var plugins webhookPlugins
	// This decorator comes first, because the others hide a plugin's methods.
	chain := opts.Admission.GenericAdmission
	chain.Decorators = append(admission.Decorators{&plugins}, chain.Decorators...)
	completed, err := opts.Complete(ctx)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(completed.Validate()...); err != nil {
		return nil, fmt.Errorf("kube-apiserver refused its flags: %w", err)
	}
	config, err := app.NewConfig(completed)
	if err != nil {
		return nil, err
	}
	dialer := newClusterDialer(s.dir.realNodes, completed.PrimaryServiceClusterIPRange, completed.SecondaryServiceClusterIPRange)
	// A user who configures an egress selector decides how the API server reaches the cluster.
	hasEgressSelector := config.KubeAPIs.ControlPlane.Generic.EgressSelector != nil
	if !hasEgressSelector || s.ignoreWebhooks {
		if err := routeWebhooks(config, plugins, dialer, s); err != nil {
			return nil, err
		}
	}
	if !hasEgressSelector {
		config.KubeAPIs.ControlPlane.ProxyTransport.DialContext = dialer.dial
		config.KubeAPIs.KubeletClientConfig.Lookup = func(egressselector.NetworkContext) (utilnet.DialFunc, error) {
			return dialer.dialKubelet, nil
		}
	}
	return prepareServer(config)
}

func prepareServer(config *app.Config) (runFunc, error) {
	completed, err := config.Complete()
	if err != nil {
		return nil, err
	}
	chain, err := app.CreateServerChain(completed)
	if err != nil {
		return nil, err
	}
	prepared, err := chain.PrepareRun()
	if err != nil {
		return nil, err
	}
	return prepared.Run, nil
}

// setFlags applies the user's name=value pairs, and then the defaults of the flags that the user did not set.
func setFlags(groups cliflag.NamedFlagSets, args []string, defaults map[string]string) error {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	for _, group := range groups.FlagSets {
		flags.AddFlagSet(group)
	}
	for _, arg := range args {
		if err := setUserFlag(flags, arg); err != nil {
			return fmt.Errorf("--apiserver-arg %s: %w", arg, err)
		}
	}
	for name, value := range defaults {
		if flags.Changed(name) {
			continue
		}
		if err := flags.Set(name, value); err != nil {
			return fmt.Errorf("--%s: %w", name, err)
		}
	}
	return nil
}

func setUserFlag(flags *pflag.FlagSet, arg string) error {
	name, value, found := strings.Cut(strings.TrimPrefix(arg, "--"), "=")
	switch {
	case !found:
		return errors.New("write it as name=value")
	case flags.Lookup(name) == nil:
		return errors.New("kube-apiserver has no such flag")
	case name == "secure-port" || name == "bind-address":
		return errors.New("use --listen for that")
	}
	return flags.Set(name, value)
}
