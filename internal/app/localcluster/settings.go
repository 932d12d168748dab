package localcluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"k8s.io/utils/ptr"
)

// Settings configure the API server and the engine. They are saved in the folder, and a field that is left at its
// zero value keeps the value of the last start.
type Settings struct {
	// APIServerArgs are extra flags for kube-apiserver, each in the form name=value. An empty one is left
	// out, so a list with only that drops the saved flags.
	APIServerArgs []string `json:"apiserverArgs,omitempty"`
	// Listen is the address on which the API server listens. With port 0, it reuses the port of
	// the last start if that is free, and otherwise chooses another.
	Listen netip.AddrPort `json:"listen,omitzero"`
	// EtcdServers are the URLs of an external etcd, which is used instead of the embedded one.
	EtcdServers []string `json:"etcdServers,omitempty"`
	// IgnoreWebhooks makes the API server pass over the webhooks whose pods are simulated.
	IgnoreWebhooks *bool `json:"ignoreWebhooks,omitempty"`
	EngineSettings
}

// ParseListen parses an IP address with an optional port. A port alone, such as ":6443", means all addresses.
func ParseListen(text string) (netip.AddrPort, error) {
	if address, err := netip.ParseAddr(text); err == nil {
		return netip.AddrPortFrom(address, 0), nil
	}
	if strings.HasPrefix(text, ":") {
		text = netip.IPv4Unspecified().String() + text
	}
	address, err := netip.ParseAddrPort(text)
	if err != nil {
		return address, errors.New("write an IP address of this machine, with or without a port, such as 192.168.1.5:6443")
	}
	return address, nil
}

// withSettings returns the state with its saved settings overridden by those that are set in given.
func (s clusterState) withSettings(given Settings, folder Folder) (clusterState, error) {
	if given.APIServerArgs != nil {
		s.APIServerArgs = slices.DeleteFunc(slices.Clone(given.APIServerArgs), func(arg string) bool { return arg == "" })
	}
	s.IgnoreWebhooks = cmp.Or(given.IgnoreWebhooks, s.IgnoreWebhooks)
	s.EngineSettings = s.overriddenBy(given.EngineSettings)
	s.Listen = cmp.Or(given.Listen, s.Listen)
	if len(given.EtcdServers) == 0 {
		return s, nil
	}
	if _, err := os.Stat(folder.path(etcdFolder)); err == nil {
		return s, fmt.Errorf("the cluster in %s has its data in the embedded etcd; "+
			"choose another --dir for one with --etcd-servers", folder)
	}
	s.EtcdServers = given.EtcdServers
	if s.EtcdPrefix == "" {
		// A random prefix lets several clusters share one etcd.
		s.EtcdPrefix = "/muster/" + strings.ToLower(rand.Text()[:12])
	}
	return s, nil
}

// apiserverFlagsKept describes the saved flags of the API server that the given settings do not replace.
func (s Settings) apiserverFlagsKept(given Settings) []string {
	var flags []string
	if given.APIServerArgs == nil {
		for _, arg := range s.APIServerArgs {
			// The value is left out, because it may be a secret.
			name, _, _ := strings.Cut(arg, "=")
			flags = append(flags, "--apiserver-arg "+name)
		}
	}
	if !given.Listen.IsValid() && s.Listen.IsValid() {
		flags = append(flags, "--listen "+strings.TrimSuffix(s.Listen.String(), ":0"))
	}
	if len(given.EtcdServers) == 0 && len(s.EtcdServers) > 0 {
		flags = append(flags, "--etcd-servers "+strings.Join(s.EtcdServers, ","))
	}
	if given.IgnoreWebhooks == nil && ptr.Deref(s.IgnoreWebhooks, false) {
		flags = append(flags, "--ignore-webhooks")
	}
	return flags
}

// apiserverArgs returns the arguments for muster-apiserver. The user's flags come last, so they take precedence.
func (s clusterState) apiserverArgs() []string {
	var args []string
	if s.Listen.IsValid() {
		args = append(args, "--listen", s.Listen.String())
	}
	if s.EtcdPrefix != "" {
		args = append(args, "--etcd-servers", strings.Join(s.EtcdServers, ","), "--apiserver-arg", "etcd-prefix="+s.EtcdPrefix)
	}
	if ptr.Deref(s.IgnoreWebhooks, false) {
		args = append(args, "--ignore-webhooks")
	}
	for _, arg := range s.APIServerArgs {
		args = append(args, "--apiserver-arg", arg)
	}
	return args
}

// checkEtcdReachable fails if there are servers and none of them accepts a connection. Without this check,
// kube-apiserver would take a long time to fail, and would not name the cause.
func checkEtcdReachable(ctx context.Context, servers []string) error {
	var hosts []string
	for _, server := range servers {
		parsed, err := url.Parse(server)
		if err != nil || parsed.Port() == "" || !slices.Contains([]string{"http", "https"}, parsed.Scheme) {
			return fmt.Errorf("--etcd-servers: %q is not a URL such as https://10.0.0.1:2379", server)
		}
		hosts = append(hosts, parsed.Host)
	}
	dialer := net.Dialer{Timeout: 3 * time.Second}
	var lastErr error
	for _, host := range hosts {
		connection, err := dialer.DialContext(ctx, "tcp", host)
		if err == nil {
			return connection.Close()
		}
		lastErr = fmt.Errorf("no member of etcd answers: %w", err)
	}
	return lastErr
}
