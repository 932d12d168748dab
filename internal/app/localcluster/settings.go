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
)

// Settings are the API server's. Each is kept from start to start, until one gives it anew.
type Settings struct {
	// APIServerArgs are name=value flags.
	APIServerArgs []string `json:"apiserverArgs,omitempty"`
	// Listen is an address and a port, which is 0 for a free one.
	Listen netip.AddrPort `json:"listen,omitzero"`
	// EtcdServers are the URLs of an etcd that takes the place of the embedded one.
	EtcdServers []string `json:"etcdServers,omitempty"`
}

// ParseListen reads an address, with or without a port.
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

// with returns the record with the given settings in place of its own.
func (r clusterState) with(given Settings, folder Folder) (clusterState, error) {
	if given.APIServerArgs != nil {
		r.APIServerArgs = given.APIServerArgs
	}
	r.Listen = cmp.Or(given.Listen, r.Listen)
	if len(given.EtcdServers) > 0 {
		if _, err := os.Stat(folder.path(etcdFolder)); err == nil {
			return r, fmt.Errorf("the cluster in %s has its data in the embedded etcd; choose another --dir for one with --etcd-servers", folder)
		}
		r.EtcdServers, r.EtcdPrefix = given.EtcdServers, cmp.Or(r.EtcdPrefix, "/muster/"+strings.ToLower(rand.Text()[:12]))
	}
	return r, nil
}

// args are those of muster-apiserver. The user's come last, and so count.
func (r clusterState) args() (args []string) {
	if r.Listen.IsValid() {
		args = append(args, "--listen", r.Listen.String())
	}
	if r.EtcdPrefix != "" {
		args = append(args, "--etcd-servers", strings.Join(r.EtcdServers, ","), "--apiserver-arg", "etcd-prefix="+r.EtcdPrefix)
	}
	for _, arg := range r.APIServerArgs {
		args = append(args, "--apiserver-arg", arg)
	}
	return args
}

// checkEtcdReachable fails unless a member answers. kube-apiserver would take long to say so, and name no cause.
func checkEtcdReachable(ctx context.Context, servers []string) error {
	var hosts []string
	for _, server := range servers {
		parsed, err := url.Parse(server)
		if err != nil || parsed.Port() == "" || !slices.Contains([]string{"http", "https"}, parsed.Scheme) {
			return fmt.Errorf("--etcd-servers: %q is not a URL such as https://10.0.0.1:2379", server)
		}
		hosts = append(hosts, parsed.Host)
	}
	var last error
	for _, host := range hosts {
		connection, err := (&net.Dialer{Timeout: 3 * time.Second}).DialContext(ctx, "tcp", host)
		if err == nil {
			return connection.Close()
		}
		last = fmt.Errorf("no member of etcd answers: %w", err)
	}
	return last
}
