package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// dataDir is the directory given by --dir. It holds everything that the process stores.
type dataDir string

func (d dataDir) path(name ...string) string {
	return filepath.Join(append([]string{string(d)}, name...)...)
}

func (d dataDir) kubeconfig() string      { return d.path("kubeconfig") }
func (d dataDir) cert(name string) string { return d.path("pki", name+".crt") }
func (d dataDir) key(name string) string  { return d.path("pki", name+".key") }

// lock creates the directory and locks it, so that two processes never share it. If "muster up" is killed and
// restarted at once, the previous muster-apiserver is still shutting down, so lock waits long enough for it to
// exit.
func (d dataDir) lock(ctx context.Context) (release func(), err error) {
	if err := os.MkdirAll(d.path("pki"), 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(d.path("apiserver.lock"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	release = func() { _ = file.Close() }
	err = wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, 2*shutdownTimeout, true, func(context.Context) (bool, error) {
		err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return false, nil
		}
		return true, err
	})
	if err != nil {
		release()
		if wait.Interrupted(err) {
			return nil, fmt.Errorf("another muster-apiserver is using %s", d)
		}
		return nil, fmt.Errorf("locking %s: %w", d, err)
	}
	return release, nil
}

// writePrivateFile atomically replaces a file. Only the owner can read the new file.
func writePrivateFile(path string, data []byte) error {
	file, err := os.CreateTemp(filepath.Dir(path), ".tmp-*")
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	syncErr := file.Sync()
	closeErr := file.Close()
	err = errors.Join(err, syncErr, closeErr)
	if err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name())
	}
	return err
}
