package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/muster-k8s/muster/internal/app/localcluster"
	"github.com/muster-k8s/muster/internal/core/text"
)

// detachedEnvVar is set in the environment of the child process that "up --detach" leaves running.
const detachedEnvVar = "MUSTER_DETACHED"

// detachReport is the message that the child writes to its standard output, to tell the parent that the cluster
// is ready or has failed to start.
type detachReport struct {
	localcluster.Summary
	ErrorLines []string `json:"errorLines,omitempty"`
}

func isDetachedChild() bool { return os.Getenv(detachedEnvVar) != "" }

// startDetached runs this command again as a child process in a new session, and returns when the child's cluster
// is ready. If ctx ends before then, it stops the child and waits for it to exit.
func startDetached(ctx context.Context, settings localcluster.Settings) (localcluster.Summary, error) {
	self, selfErr := os.Executable()
	input, inputErr := json.Marshal(settings)
	if err := errors.Join(selfErr, inputErr); err != nil {
		return localcluster.Summary{}, err
	}
	child := exec.Command(self, os.Args[1:]...) //nolint:noctx // The child outlives this process.
	child.Env = append(os.Environ(), detachedEnvVar+"=1")
	child.Stdin = bytes.NewReader(input)
	child.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	childOutput, err := child.StdoutPipe()
	if err != nil {
		return localcluster.Summary{}, err
	}
	if err := child.Start(); err != nil {
		return localcluster.Summary{}, err
	}
	// The child is in another session, so Ctrl-C does not reach it unless this process forwards a signal.
	stopForwarding := context.AfterFunc(ctx, func() { _ = child.Process.Signal(syscall.SIGTERM) })
	defer stopForwarding()

	var report detachReport
	err = json.NewDecoder(childOutput).Decode(&report)
	if err == nil && len(report.ErrorLines) == 0 {
		return report.Summary, child.Process.Release()
	}
	_ = child.Wait()
	switch {
	case ctx.Err() != nil:
		return report.Summary, ctx.Err()
	case len(report.ErrorLines) > 0:
		return report.Summary, text.AddLines(errors.New(report.ErrorLines[0]), report.ErrorLines[1:]...)
	}
	return report.Summary, fmt.Errorf("the cluster stopped before it was ready (%s)", child.ProcessState)
}

// runDetachedChild is the child's side of startDetached. It runs the cluster until ctx ends. The settings come from
// the parent on standard input, because --config may name a pipe, which can be read only once.
func runDetachedChild(ctx context.Context, options localcluster.Options) error {
	// If the parent has died by the time the cluster is ready, writing the report fails. With SIGPIPE ignored, the
	// failure is an error that shuts the cluster down cleanly, instead of a signal that kills this process.
	signal.Ignore(syscall.SIGPIPE)
	reports := json.NewEncoder(os.Stdout)
	options.CatchCrashes = true
	err := json.NewDecoder(os.Stdin).Decode(&options.Settings)
	if err == nil {
		err = localcluster.Up(ctx, options, func(_ context.Context, summary localcluster.Summary) error {
			return reports.Encode(detachReport{Summary: summary})
		})
	}
	if err != nil {
		_ = reports.Encode(detachReport{ErrorLines: text.ErrorLines(err)})
	}
	return err
}
