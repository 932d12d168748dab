package localcluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// formatVersion is the version of the folder's layout and of its state file.
const formatVersion = 1

// ErrNoCluster is wrapped in the error for a folder that "muster up" has never used.
var ErrNoCluster = errors.New("there is no cluster")

// clusterState is the content of the state file, which one "muster up" leaves for the next.
type clusterState struct {
	FormatVersion int `json:"formatVersion"`
	Settings
	// EtcdPrefix is the prefix of the cluster's keys in an external etcd. It is empty with the embedded etcd.
	EtcdPrefix string `json:"etcdPrefix,omitempty"`
	// Initialized is true once the first nodes and the default StorageClass have been created. Later starts
	// do not create them again unless Options.TopUp asks for nodes, so what the user deleted stays deleted.
	Initialized bool `json:"furnished,omitempty"`
}

// readState returns fs.ErrNotExist for a folder that holds no cluster.
func (f Folder) readState() (clusterState, error) {
	var state clusterState
	data, err := os.ReadFile(f.path(stateFile))
	if err != nil {
		return state, err
	}
	if err := json.Unmarshal(data, &state); err != nil || state.FormatVersion < 1 {
		return state, fmt.Errorf("%s is damaged, or was not written by Muster", f.path(stateFile))
	}
	if state.FormatVersion > formatVersion {
		return state, fmt.Errorf("%s was made by a newer Muster (format %d; this one reads up to %d)",
			f, state.FormatVersion, formatVersion)
	}
	return state, nil
}

// existingState is like readState, but returns ErrNoCluster for a folder that holds no cluster.
func (f Folder) existingState() (clusterState, error) {
	state, err := f.readState()
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%w in %s", ErrNoCluster, f)
	}
	return state, err
}

// EtcdPrefix returns the prefix of the cluster's keys in an external etcd. It returns "" if the cluster uses
// the embedded etcd, or if the folder holds no cluster.
func (f Folder) EtcdPrefix() string {
	state, _ := f.readState()
	return state.EtcdPrefix
}

// writeState replaces the state file atomically.
func (f Folder) writeState(state clusterState) error {
	state.FormatVersion = formatVersion
	data, err := json.MarshalIndent(state, "", "  ")
	if err != nil {
		return err
	}
	// The temporary file is in the logs folder, so that a crash leaves nothing among the user's own files.
	temporary, err := os.OpenFile(f.path(logsFolder, stateFile), os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, writeErr := temporary.Write(append(data, '\n'))
	syncErr := temporary.Sync()
	closeErr := temporary.Close()
	if err := errors.Join(writeErr, syncErr, closeErr); err != nil {
		return err
	}
	return os.Rename(temporary.Name(), f.path(stateFile))
}
