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

// folder holds everything that the process stores.
type folder string

func (f folder) path(name ...string) string {
	return filepath.Join(append([]string{string(f)}, name...)...)
}

func (f folder) kubeconfig() string      { return f.path("kubeconfig") }
func (f folder) cert(name string) string { return f.path("pki", name+".crt") }
func (f folder) key(name string) string  { return f.path("pki", name+".key") }

// claim takes the folder for this process. It waits for a predecessor whose
// parent was killed a moment ago, and which is still shutting down.
func (f folder) claim(ctx context.Context) (release func(), err error) {
	if err := os.MkdirAll(f.path("pki"), 0o700); err != nil {
		return nil, err
	}
	lock, err := os.OpenFile(f.path("apiserver.lock"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	release = func() { _ = lock.Close() }
	err = wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, 2*shutdownLimit, true, func(context.Context) (bool, error) {
		err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return false, nil
		}
		return true, err
	})
	if err != nil {
		release()
		if wait.Interrupted(err) {
			return nil, fmt.Errorf("another muster-apiserver is using %s", f)
		}
		return nil, fmt.Errorf("locking %s: %w", f, err)
	}
	return release, nil
}

// writePrivate replaces a file whole or not at all, readable by its owner alone.
func writePrivate(path string, data []byte) error {
	file, err := os.CreateTemp(filepath.Dir(path), ".tmp-*")
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name())
	}
	return err
}
