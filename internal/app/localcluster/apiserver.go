package localcluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

const (
	apiserverProgram = "muster-apiserver"
	apiserverLog     = "apiserver.log"
	// killTimeout is a little longer than muster-apiserver allows itself for stopping.
	killTimeout = 10 * time.Second
)

// FindAPIServer returns the path of muster-apiserver: $MUSTER_APISERVER, beside this program, or on PATH.
func FindAPIServer() (string, error) {
	if named := os.Getenv("MUSTER_APISERVER"); named != "" {
		path, err := exec.LookPath(named)
		if err != nil {
			return "", fmt.Errorf("MUSTER_APISERVER: %w", err)
		}
		return path, nil
	}
	self, err := os.Executable()
	if err == nil {
		self, err = filepath.EvalSymlinks(self)
	}
	if err == nil {
		if path, err := exec.LookPath(filepath.Join(filepath.Dir(self), apiserverProgram)); err == nil {
			return path, nil
		}
	}
	if path, err := exec.LookPath(apiserverProgram); err == nil {
		return path, nil
	}
	return "", fmt.Errorf("%s is neither beside %s nor on PATH; \"make install\" in Muster's source installs both programs", apiserverProgram, self)
}

// apiserver is the child process.
type apiserver struct {
	process *os.Process
	// stdin is the child's standard input. It stops when that closes, so it cannot
	// outlive this process even if this one is killed.
	stdin  io.Closer
	exited chan struct{}
	// exitErr says how it ended, once exited is closed.
	exitErr error

	Server  string `json:"server"`
	Version string `json:"version"`
	Error   string `json:"error"`
}

// startAPIServer returns once the server admits pods.
func startAPIServer(ctx context.Context, program string, folder Folder, args []string) (*apiserver, error) {
	log, err := folder.openLog(apiserverLog)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	reports, reportWriter, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer reports.Close()

	command := exec.Command(program, append([]string{"--supervised", "--dir", string(folder)}, args...)...) //nolint:noctx // stop ends it, gracefully
	command.Stdout, command.Stderr = reportWriter, log
	// In a group of its own, Ctrl-C reaches it through this process, and so in order.
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	s := &apiserver{exited: make(chan struct{})}
	if s.stdin, err = command.StdinPipe(); err == nil {
		err = command.Start()
	}
	if err = errors.Join(err, reportWriter.Close()); err != nil {
		return nil, fmt.Errorf("starting %s: %w", program, err)
	}
	s.process = command.Process
	go func() {
		_ = command.Wait()
		s.exitErr = fmt.Errorf("%s stopped (%s); see %s", apiserverProgram, command.ProcessState, log.Name())
		close(s.exited)
	}()

	defer context.AfterFunc(ctx, s.stop)()
	if err := json.NewDecoder(reports).Decode(s); err == nil && s.Error == "" {
		return s, nil
	}
	s.stop()
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case s.Error != "":
		return nil, errors.New(s.Error)
	}
	return nil, s.exitErr
}

func (s *apiserver) stop() {
	_ = s.stdin.Close()
	select {
	case <-s.exited:
	case <-time.After(killTimeout):
		_ = s.process.Kill()
		<-s.exited
	}
}
