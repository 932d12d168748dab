package localcluster

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// busyError reports that another process holds a lock in the folder, which means that a cluster is running.
type busyError struct {
	folder Folder
	// pid is the holder's process ID. It is zero if the holder has taken the lock but not yet written its ID.
	pid int
}

func (e *busyError) Error() string {
	return fmt.Sprintf("a cluster is already running in %s (process %d); "+
		"stop it with \"muster down --dir %s\", or choose another --dir", e.folder, e.pid, e.folder)
}

// tryLock locks one of the folder's lock files, or returns a *busyError if it is already locked. The lock
// lasts until the returned file is closed or the process ends.
func (f Folder) tryLock(name string) (*os.File, error) {
	file, err := os.OpenFile(f.path(name), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		_ = file.Close()
		if !errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, fmt.Errorf("locking %s: %w", file.Name(), err)
		}
		content, _ := os.ReadFile(file.Name())
		pid, _ := strconv.Atoi(strings.TrimSpace(string(content)))
		return nil, &busyError{folder: f, pid: pid}
	}
	// The file may hold the ID of an earlier process, which an unrelated process could have by now. If it
	// stayed, a "muster down" that found the lock taken would signal that process.
	if err := file.Truncate(0); err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

// lockForUp locks the folder, and writes this process's ID to the lock file for "muster down" to signal.
func (f Folder) lockForUp() (*os.File, error) {
	lock, err := f.tryLock(lockFile)
	if err != nil {
		return nil, err
	}
	if _, err := fmt.Fprintln(lock, os.Getpid()); err != nil {
		_ = lock.Close()
		return nil, err
	}
	return lock, nil
}
