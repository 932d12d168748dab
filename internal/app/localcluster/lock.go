package localcluster

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// busyError says that a cluster is running in the folder.
type busyError struct {
	folder Folder
	// pid is zero in the instant before the holder has written it.
	pid int
}

func (e *busyError) Error() string {
	return fmt.Sprintf("a cluster is already running in %s (process %d); stop it with \"muster down --dir %s\", or choose another --dir", e.folder, e.pid, e.folder)
}

// tryLock takes the lock on one of the folder's lock files, until the file is closed
// or the process ends. It returns a *busyError if someone else has it.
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
		text, _ := os.ReadFile(file.Name())
		pid, _ := strconv.Atoi(strings.TrimSpace(string(text)))
		return nil, &busyError{f, pid}
	}
	// Whatever number a killed process left here may be another's by now.
	if err := file.Truncate(0); err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

// lockForUp takes the folder for this process, and leaves its number for "down".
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
