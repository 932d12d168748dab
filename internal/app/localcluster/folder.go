// Package localcluster runs a whole cluster on this machine, out of one folder.
package localcluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// formatVersion is that of the folder's layout and of its record.
const formatVersion = 1

// The entries of a folder. muster-apiserver makes those of the second line.
const (
	stateFile, lockFile, logsFolder                                            = "cluster.json", "up.lock", "logs"
	kubeconfigFile, pkiFolder, etcdFolder, etcdEndpointFile, apiserverLockFile = "kubeconfig", "pki", "etcd", "etcd-endpoint", "apiserver.lock"
)

// managedEntries are all that "up" makes, in the order in which they are purged. The
// record goes last, so that a purge that is cut short can be run again.
var managedEntries = []string{etcdFolder, etcdEndpointFile, pkiFolder, kubeconfigFile, logsFolder, apiserverLockFile, stateFile, lockFile}

// Folder is the absolute path of a cluster's state.
type Folder string

// FindFolder returns the folder at the path or, for "", the default one.
func FindFolder(path string) (Folder, error) {
	if path == "" {
		state := os.Getenv("XDG_STATE_HOME")
		if !filepath.IsAbs(state) {
			home, err := os.UserHomeDir()
			if err != nil {
				return "", fmt.Errorf("%w; name a folder with --dir", err)
			}
			state = filepath.Join(home, ".local", "state")
		}
		path = filepath.Join(state, "muster")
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

// clusterState is what one "up" leaves for the next.
type clusterState struct {
	FormatVersion int `json:"formatVersion"`
	Settings
	// EtcdPrefix is where the cluster's keys are in an etcd that is not embedded.
	EtcdPrefix string `json:"etcdPrefix,omitempty"`
	// Initialized is set once the first nodes have been made.
	Initialized bool `json:"furnished,omitempty"`
}

// readState returns fs.ErrNotExist for a folder that holds no cluster.
func (f Folder) readState() (clusterState, error) {
	var r clusterState
	data, err := os.ReadFile(f.path(stateFile))
	if err != nil {
		return r, err
	}
	if err := json.Unmarshal(data, &r); err != nil || r.FormatVersion < 1 {
		return r, fmt.Errorf("%s is damaged, or was not written by Muster", f.path(stateFile))
	}
	if r.FormatVersion > formatVersion {
		return r, fmt.Errorf("%s was made by a newer Muster (format %d; this one reads up to %d)", f, r.FormatVersion, formatVersion)
	}
	return r, nil
}

// ErrNoCluster is returned for a folder that "up" has never used.
var ErrNoCluster = errors.New("there is no cluster")

func (f Folder) existingState() (clusterState, error) {
	r, err := f.readState()
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%w in %s", ErrNoCluster, f)
	}
	return r, err
}

// EtcdPrefix is where the cluster's keys are, if that is in an etcd of the user's.
func (f Folder) EtcdPrefix() string {
	r, _ := f.readState()
	return r.EtcdPrefix
}

func (f Folder) writeState(r clusterState) error {
	r.FormatVersion = formatVersion
	data, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	// By way of the logs folder, so that no stray file is ever left beside the user's own.
	draft, err := os.OpenFile(f.path(logsFolder, stateFile), os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = draft.Write(append(data, '\n'))
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), f.path(stateFile))
}

// prepare makes the folder fit to hold a cluster, without harm to what else is in it.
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
			return fmt.Errorf("%s holds no Muster cluster, and has a %q of its own that one would replace; choose another --dir", f, entry.Name())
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

// openLog starts a log file afresh, and keeps the one before it.
func (f Folder) openLog(name string) (*os.File, error) {
	if err := os.MkdirAll(f.Logs(), 0o700); err != nil {
		return nil, err
	}
	path := f.path(logsFolder, name)
	if err := os.Rename(path, strings.TrimSuffix(path, ".log")+".previous.log"); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
}

// etcdMinFreeBytes is the room for the two log files that etcd sets aside.
const etcdMinFreeBytes = 128 << 20

// explainIfDiskFull names a full disk as the cause of a failure, since no log there can.
func (f Folder) explainIfDiskFull(err error) error {
	var disk syscall.Statfs_t
	if err == nil || syscall.Statfs(string(f), &disk) != nil {
		return err
	}
	if free := disk.Bavail * uint64(disk.Bsize); free < etcdMinFreeBytes {
		return fmt.Errorf("the disk that holds %s is full, with %d MiB free of the %d that etcd needs. What was stored is safe: make room, and run \"muster up\" again.\n%w", f, free>>20, etcdMinFreeBytes>>20, err)
	}
	return err
}
