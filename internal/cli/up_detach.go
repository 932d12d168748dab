package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/muster-k8s/muster/internal/app/localcluster"
)

// detachedEnvVar marks the copy of this process that "up --detach" leaves running.
const detachedEnvVar = "MUSTER_DETACHED"

// detachReport is what that copy tells the first, on standard output.
type detachReport struct {
	localcluster.Summary
	Error string `json:"error,omitempty"`
}

func isDetachedChild() bool { return os.Getenv(detachedEnvVar) != "" }

// startDetached runs this command again in a session of its own, and returns when
// its cluster is ready.
func startDetached(ctx context.Context) (localcluster.Summary, error) {
	var report detachReport
	self, err := os.Executable()
	if err != nil {
		return report.Summary, err
	}
	child := exec.Command(self, os.Args[1:]...) //nolint:noctx // it outlives this process
	child.Env = append(os.Environ(), detachedEnvVar+"=1")
	child.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	reports, err := child.StdoutPipe()
	if err == nil {
		err = child.Start()
	}
	if err != nil {
		return report.Summary, err
	}
	defer context.AfterFunc(ctx, func() { _ = child.Process.Signal(syscall.SIGTERM) })()
	if err := json.NewDecoder(reports).Decode(&report); err == nil && report.Error == "" {
		return report.Summary, child.Process.Release()
	}
	_ = child.Wait()
	switch {
	case ctx.Err() != nil:
		return report.Summary, ctx.Err()
	case report.Error != "":
		return report.Summary, errors.New(report.Error)
	}
	return report.Summary, fmt.Errorf("the cluster stopped before it was ready (%s)", child.ProcessState)
}

func runDetachedChild(ctx context.Context, options localcluster.Options) error {
	signal.Ignore(syscall.SIGPIPE)
	reports := json.NewEncoder(os.Stdout)
	options.CatchCrashes = true
	// If nobody is left to hear that the cluster is ready, the write fails and it stops.
	err := localcluster.Up(ctx, options, func(_ context.Context, summary localcluster.Summary) error {
		return reports.Encode(detachReport{Summary: summary})
	})
	if err != nil {
		_ = reports.Encode(detachReport{Error: err.Error()})
	}
	return err
}
