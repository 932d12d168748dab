// Package harness runs Muster's programs, and the real kubectl, for tests.
package harness

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Timeout is how long anything may take before a test gives up on it.
const Timeout = 2 * time.Minute

// Root returns a path in the repository.
func Root(path ...string) string { return filepath.Join(append([]string{root}, path...)...) }

// Tests run in their package's folder, and every package is beside this one.
var root, _ = filepath.Abs("../..")

// ProgramPath returns the path of a program that "make test" has built.
func ProgramPath(t testing.TB, name string) string {
	t.Helper()
	path := Root("bin", name)
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("%v; \"make stock\" builds all that the tests run", err)
	}
	return path
}

// Shell runs programs in an environment of their own, where the user's kubeconfig cannot be found.
type Shell struct {
	T    testing.TB
	Home string
	// Env has further variables, as NAME=value.
	Env []string
}

// NewShell returns a shell with an empty home folder.
func NewShell(t testing.TB) *Shell { return &Shell{T: t, Home: t.TempDir()} }

const (
	ExitStuck  = 3
	ExitPaused = 4
)

// Result is how a program ended.
type Result struct {
	Stdout, Stderr string
	ExitCode       int
}

// Err is nil for a program that has succeeded.
func (r Result) Err() error {
	if r.ExitCode == 0 {
		return nil
	}
	return fmt.Errorf("exit status %d\n%s%s", r.ExitCode, r.Stdout, r.Stderr)
}

// WriteFile makes a file, under the home folder unless its path is absolute, and returns that path.
func (s *Shell) WriteFile(path, content string) string {
	s.T.Helper()
	if !filepath.IsAbs(path) {
		path = filepath.Join(s.Home, path)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		s.T.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		s.T.Fatal(err)
	}
	return path
}

// Command prepares a program, given by its name in bin or by its path.
func (s *Shell) Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	if !filepath.IsAbs(program) {
		program = ProgramPath(s.T, program)
	}
	command := exec.CommandContext(ctx, program, args...)
	command.Dir = s.Home
	command.Env = append([]string{"HOME=" + s.Home, "PATH=/usr/bin:/bin"}, s.Env...)
	return command
}

// Try runs a program to its end, with the given standard input.
func (s *Shell) Try(stdin, program string, args ...string) Result {
	s.T.Helper()
	// Not the test's context, which has ended by the time of clean-ups.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(s.T.Context()), Timeout)
	defer cancel()
	var stdout, stderr bytes.Buffer
	command := s.Command(ctx, program, args...)
	command.Stdin = strings.NewReader(stdin)
	command.Stdout = &stdout
	command.Stderr = &stderr
	if err := command.Run(); err != nil {
		if _, exited := errors.AsType[*exec.ExitError](err); !exited || ctx.Err() != nil {
			s.T.Fatalf("%s %v: %v\n%s%s", program, args, err, &stdout, &stderr)
		}
	}
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), ExitCode: command.ProcessState.ExitCode()}
}

// Run is Try for a program that must succeed, and returns its standard output.
func (s *Shell) Run(stdin, program string, args ...string) string {
	s.T.Helper()
	result := s.Try(stdin, program, args...)
	if err := result.Err(); err != nil {
		s.T.Fatalf("%s %v: %v", program, args, err)
	}
	return strings.TrimSpace(result.Stdout)
}

// RunningProgram is a program in the background.
type RunningProgram struct {
	*exec.Cmd
	t       testing.TB
	logPath string
}

// AwaitOutput waits until the program has printed a text.
func (p *RunningProgram) AwaitOutput(wanted string) {
	p.t.Helper()
	Eventually(p.t, func() error {
		output, err := os.ReadFile(p.logPath)
		if err == nil && !bytes.Contains(output, []byte(wanted)) {
			err = fmt.Errorf("%s has not printed %q", p.Path, wanted)
		}
		return err
	})
}

// Start runs a program in the background until the test ends.
func (s *Shell) Start(program string, args ...string) *RunningProgram {
	s.T.Helper()
	command := s.Command(context.WithoutCancel(s.T.Context()), program, args...)
	log, err := os.CreateTemp(s.Home, "*.log")
	if err != nil {
		s.T.Fatal(err)
	}
	command.Stdout = log
	command.Stderr = log
	if err := command.Start(); err != nil {
		s.T.Fatal(err)
	}
	s.T.Cleanup(func() {
		_ = command.Process.Signal(syscall.SIGTERM)
		_ = command.Wait()
		if s.T.Failed() {
			output, _ := os.ReadFile(log.Name())
			s.T.Logf("the end of the output of %s:\n%s", program, logTail(output))
		}
		_ = log.Close()
	})
	return &RunningProgram{Cmd: command, t: s.T, logPath: log.Name()}
}

func logTail(log []byte) []byte { return log[max(len(log)-4000, 0):] }

// Kubectl runs kubectl, with the arguments split at spaces.
func (s *Shell) Kubectl(args string) string {
	s.T.Helper()
	return s.Run("", "kubectl", strings.Fields(args)...)
}

// Muster runs muster.
func (s *Shell) Muster(args ...string) string {
	s.T.Helper()
	return s.Run("", "muster", args...)
}

// Apply gives a manifest to "kubectl apply".
func (s *Shell) Apply(manifest string) {
	s.T.Helper()
	s.Run(manifest, "kubectl", "apply", "-f", "-")
}

// Eventually waits until check returns nil.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	if err := Await(check); err != nil {
		t.Fatal(err)
	}
}

// Await is Eventually for callers that want the last error.
func Await(check func() error) error {
	deadline := time.Now().Add(Timeout)
	for delay := 20 * time.Millisecond; ; delay = min(2*delay, 400*time.Millisecond) {
		if err := check(); err == nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(delay)
	}
}
