// Package localcluster runs a whole cluster on this machine, with all its state in one Folder.
// muster-apiserver runs as a child process, and the controllers and scheduler run in this one. Start with Up,
// in up.go.
package localcluster

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// This package creates these entries in a Folder.
const (
	stateFile  = "cluster.json"
	lockFile   = "up.lock"
	logsFolder = "logs"
)

// muster-apiserver creates these entries in a Folder.
const (
	kubeconfigFile    = "kubeconfig"
	pkiFolder         = "pki"
	etcdFolder        = "etcd"
	etcdEndpointFile  = "etcd-endpoint"
	apiserverLockFile = "apiserver.lock"
)

// managedEntries lists everything that "muster up" creates, in the order in which a purge removes it. The
// state file outlives the data, so that an interrupted purge can be run again.
var managedEntries = []string{
	etcdFolder, etcdEndpointFile, pkiFolder, kubeconfigFile, logsFolder, apiserverLockFile, stateFile, lockFile,
}

// Folder is the absolute path of the folder that holds a cluster. The user may keep other files in it.
type Folder string

// FindFolder makes a path absolute. For an empty path it returns the default, $XDG_STATE_HOME/muster. The
// folder need not exist.
func FindFolder(path string) (Folder, error) {
	if path == "" {
		stateHome := os.Getenv("XDG_STATE_HOME")
		if !filepath.IsAbs(stateHome) {
			home, err := os.UserHomeDir()
			if err != nil {
				return "", fmt.Errorf("%w; name a folder with --dir", err)
			}
			stateHome = filepath.Join(home, ".local", "state")
		}
		path = filepath.Join(stateHome, "muster")
	}
	absolute, err := filepath.Abs(path)
	return Folder(absolute), err
}

func (f Folder) path(name ...string) string {
	return filepath.Join(append([]string{string(f)}, name...)...)
}

// Kubeconfig is the path of the administrator's kubeconfig.
func (f Folder) Kubeconfig() string { return f.path(kubeconfigFile) }

// Logs is the path of the folder of log files.
func (f Folder) Logs() string { return f.path(logsFolder) }

// prepare creates the folder and its state file, unless it already holds a cluster. It refuses a folder in
// which a cluster would overwrite the user's files, and one that anyone can write to.
func (f Folder) prepare() error {
	if _, err := f.readState(); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.MkdirAll(string(f), 0o700); err != nil {
		return err
	}
	entries, readErr := os.ReadDir(string(f))
	info, statErr := os.Stat(string(f))
	if err := errors.Join(readErr, statErr); err != nil {
		return err
	}
	for _, entry := range entries {
		if slices.Contains(managedEntries, entry.Name()) {
			return fmt.Errorf("%s holds no Muster cluster, and has a %q of its own that one would replace; choose another --dir",
				f, entry.Name())
		}
	}
	if len(entries) == 0 {
		if err := os.Chmod(string(f), 0o700); err != nil {
			return err
		}
	} else if info.Mode().Perm()&0o002 != 0 {
		return fmt.Errorf("anyone can write to %s, so it cannot hold a cluster's keys; choose another --dir", f)
	}
	if err := os.MkdirAll(f.Logs(), 0o700); err != nil {
		return err
	}
	return f.writeState(clusterState{})
}

// openLog opens a new, empty log file. The last run's log is kept as NAME.previous.log.
func (f Folder) openLog(name string) (*os.File, error) {
	if err := os.MkdirAll(f.Logs(), 0o700); err != nil {
		return nil, err
	}
	path := f.path(logsFolder, name)
	previous := strings.TrimSuffix(path, ".log") + ".previous.log"
	if err := os.Rename(path, previous); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
}

// etcdMinFreeBytes is the size of the two write-ahead log files that etcd preallocates.
const etcdMinFreeBytes = 128 << 20

// explainIfDiskFull names a full disk as the cause of an error, since the logs on that disk cannot record it.
func (f Folder) explainIfDiskFull(err error) error {
	if err == nil {
		return nil
	}
	var disk syscall.Statfs_t
	if statErr := syscall.Statfs(string(f), &disk); statErr != nil {
		return err
	}
	free := disk.Bavail * uint64(disk.Bsize)
	if free >= etcdMinFreeBytes {
		return err
	}
	return fmt.Errorf("the disk that holds %s is full, with %d MiB free of the %d that etcd needs. "+
		"What was stored is safe: make room, and run \"muster up\" again. The error was: %w", f, free>>20, etcdMinFreeBytes>>20, err)
}
