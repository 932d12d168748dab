// Command muster-apiserver runs etcd, kube-apiserver and the housekeeping controllers of kube-controller-manager
// (garbage collection, namespaces, service accounts and so on) in one process. It runs none of the controllers
// that Muster replaces, and no scheduler.
//
// "muster up" starts it. It logs to standard error, and writes one line of JSON to standard output: the server's
// address once it is ready, or the error that stopped it. Start reading at run, which has the startup sequence.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/klog/v2"
)

// shutdownTimeout limits a graceful shutdown. Exiting before the shutdown is complete loses no data, because
// etcd has synced every write that it acknowledged.
const shutdownTimeout = 5 * time.Second

type settings struct {
	dir           dataDir
	apiserverArgs []string
	listen        netip.AddrPort
	// etcdServers is empty for the embedded etcd.
	etcdServers    string
	ignoreWebhooks bool
}

// startupReport is the line of JSON on standard output. It has either Server and Version, or Error.
type startupReport struct {
	Server  string `json:"server,omitempty"`
	Version string `json:"version,omitempty"`
	Error   string `json:"error,omitempty"`
}

func (r startupReport) print() {
	// The write fails if the parent process has exited, and then nobody needs the report.
	_ = json.NewEncoder(os.Stdout).Encode(r)
}

func main() {
	// The Kubernetes packages add their flags to the global flag set, so this program uses its own.
	flags := pflag.NewFlagSet("muster-apiserver", pflag.ContinueOnError)
	var s settings
	flags.StringVar((*string)(&s.dir), "dir", "", "folder for data and credentials (required)")
	flags.StringArrayVar(&s.apiserverArgs, "apiserver-arg", nil, "a kube-apiserver flag as name=value; repeatable")
	flags.TextVar(&s.listen, "listen", netip.MustParseAddrPort("127.0.0.1:0"),
		"address and port; port 0 is the last one used, or a free one")
	flags.StringVar(&s.etcdServers, "etcd-servers", "", "URLs of an etcd to use in place of the embedded one")
	flags.BoolVar(&s.ignoreWebhooks, "ignore-webhooks", false, "pass over the webhooks whose pods are simulated")
	node := flags.String("issue-node", "", "print the credentials for a node of this name, and stop")
	supervised := flags.Bool("supervised", false, "stop when standard input closes")

	err := flags.Parse(os.Args[1:])
	switch {
	case errors.Is(err, pflag.ErrHelp):
		return
	case err == nil && s.dir == "":
		err = errors.New(`--dir is required; "muster up" is the usual way to start this program`)
	case err == nil && *node != "":
		err = printNodeCredentials(s.dir, *node)
	case err == nil:
		err = run(stopContext(*supervised), s)
	}
	klog.Flush()
	if err != nil {
		startupReport{Error: err.Error()}.print()
		fmt.Fprintln(os.Stderr, "muster-apiserver:", err)
		os.Exit(1)
	}
}

// stopContext returns a context that ends on SIGINT or SIGTERM, and exits the process shutdownTimeout later.
// If supervised, the context also ends when the parent process exits. Standard input is then a pipe from the
// parent, which the kernel closes however the parent dies, on both Linux and macOS.
func stopContext(supervised bool) context.Context {
	signal.Ignore(syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	if supervised {
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin)
			stop()
		}()
	}
	context.AfterFunc(ctx, func() {
		time.Sleep(shutdownTimeout)
		klog.FlushAndExit(time.Second, 0)
	})
	return ctx
}

func run(ctx context.Context, s settings) error {
	version, err := setVersion()
	if err != nil {
		return err
	}
	release, err := s.dir.lock(ctx)
	if err != nil {
		return err
	}
	defer release()

	listener, err := listen(ctx, s)
	if err != nil {
		return err
	}
	admin, err := issueCredentials(s.dir, s.listen.Addr())
	if err != nil {
		return fmt.Errorf("issuing certificates: %w", err)
	}
	defaults := apiserverDefaults(s)
	if s.etcdServers == "" {
		etcd, err := startEtcd(ctx, s.dir)
		if err != nil {
			return fmt.Errorf("starting etcd: %w", err)
		}
		defer etcd.Close()
		maps.Copy(defaults, etcdFlags(s.dir, etcd))
	}

	server := serverURL(listener)
	if err := writeKubeconfig(s.dir, server, admin); err != nil {
		return err
	}
	apiserver, err := newAPIServer(ctx, s, listener, defaults)
	if err != nil {
		return err
	}
	return serve(ctx, s.dir, apiserver, startupReport{Server: server, Version: version}.print)
}

// serve runs the API server and the housekeeping controllers until parent ends or either of them fails.
// It calls ready once the cluster admits pods.
func serve(parent context.Context, dir dataDir, apiserver runFunc, ready func()) error {
	ctx, fail := context.WithCancelCause(parent)
	defer fail(nil)
	go func() {
		if err := startHousekeeping(ctx, dir, fail); err != nil {
			fail(err)
			return
		}
		ready()
	}()
	err := apiserver(ctx)
	if parent.Err() != nil {
		return nil
	}
	return errors.Join(context.Cause(ctx), err)
}
