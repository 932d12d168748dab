package bench

import (
	"bytes"
	"io"
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"syscall"
	"testing"
	"time"

	"github.com/muster-k8s/muster/test/harness"
)

// commandCost is what one run of a command took.
type commandCost struct {
	wall, cpu time.Duration
	// peakMiB is NaN if it cannot be told from the benchmark's own memory.
	peakMiB float64
	stdout  []byte
}

// measureCommand fails unless the program ends with the given exit status.
func measureCommand(b *testing.B, stdin io.Reader, status int, program string, args ...string) commandCost {
	b.Helper()
	var stdout, stderr bytes.Buffer
	command := harness.NewShell(b).Command(b.Context(), program, args...)
	command.Stdin = stdin
	command.Stdout = &stdout
	command.Stderr = &stderr
	resetOwnPeak(b)
	start := time.Now()
	err := command.Run()
	wall := time.Since(start)
	state := command.ProcessState
	if state.ExitCode() != status {
		b.Fatalf("%v: got %v, want the exit status %d\n%s", args, err, status, &stderr)
	}
	return commandCost{wall: wall, cpu: state.UserTime() + state.SystemTime(), peakMiB: peakMiBOf(b, state), stdout: stdout.Bytes()}
}

// resetOwnPeak lowers the benchmark's peak memory to what it needs now. On Linux, a child's peak starts at that of its
// parent, which an earlier benchmark may have raised far above what the child uses.
func resetOwnPeak(b *testing.B) {
	if runtime.GOOS != "linux" {
		return
	}
	debug.FreeOSMemory()
	const resetPeak = "5" // See proc_pid_clear_refs(5).
	if err := os.WriteFile("/proc/self/clear_refs", []byte(resetPeak), 0); err != nil {
		b.Fatal(err)
	}
}

func peakMiBOf(b *testing.B, child *os.ProcessState) float64 {
	peak := float64(child.SysUsage().(*syscall.Rusage).Maxrss)
	if runtime.GOOS == "darwin" {
		return peak / (1 << 20) // macOS reports Maxrss in bytes, and Linux in KiB.
	}
	peakMiB := peak / 1024
	if peakMiB <= readPeakMiB(b, os.Getpid()) {
		return math.NaN()
	}
	return peakMiB
}
