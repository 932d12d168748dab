package localcluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const stopTimeout = 30 * time.Second

// Down stops the folder's cluster, and reports whether it was running. With purge, it then removes what
// "muster up" created, and the folder itself if that leaves it empty.
func Down(ctx context.Context, folder Folder, purge bool) (wasRunning bool, err error) {
	if _, err := folder.existingState(); err != nil {
		return false, err
	}
	lock, err := folder.awaitLock(ctx, lockFile, func(pid int) error {
		// The signal is sent once, and only when the holder of the lock has written its process ID.
		if wasRunning || pid <= 0 {
			return nil
		}
		wasRunning = true
		return syscall.Kill(pid, syscall.SIGTERM)
	})
	if err != nil {
		return wasRunning, err
	}
	defer lock.Close()
	// If "muster up" was killed, its lock is free while muster-apiserver is still shutting down. A purge would
	// then remove files that etcd is writing.
	childLock, err := folder.awaitLock(ctx, apiserverLockFile, func(int) error { return nil })
	if err != nil {
		return wasRunning, err
	}
	defer childLock.Close()
	if !purge {
		return wasRunning, nil
	}
	for _, name := range managedEntries {
		if err := os.RemoveAll(folder.path(name)); err != nil {
			return wasRunning, err
		}
	}
	_ = syscall.Rmdir(string(folder)) // This fails, as intended, if the user keeps other files there.
	return wasRunning, nil
}

// awaitLock takes a lock, waiting up to stopTimeout for it. It calls whileBusy after each failed attempt.
func (f Folder) awaitLock(ctx context.Context, name string, whileBusy func(pid int) error) (lock *os.File, err error) {
	err = wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, stopTimeout, true, func(context.Context) (bool, error) {
		lock, err = f.tryLock(name)
		if busy, ok := errors.AsType[*busyError](err); ok {
			return false, whileBusy(busy.pid)
		}
		return true, err
	})
	if wait.Interrupted(err) {
		return nil, fmt.Errorf("the cluster in %s is still running after %s; see the logs in %s", f, stopTimeout, f.Logs())
	}
	return lock, err
}
