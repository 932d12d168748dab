package harness

import (
	"testing"
	"time"
)

// Timeout limits each wait for a condition, and each run of a program in the foreground.
const Timeout = 2 * time.Minute

// Eventually polls check until it returns nil. After Timeout, it fails the test with the last error.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	if err := Await(check); err != nil {
		t.Fatal(err)
	}
}

// Await is like Eventually, but returns the last error and does not fail the test.
func Await(check func() error) error { return AwaitFor(Timeout, check) }

// AwaitFor is like Await, with another time limit.
func AwaitFor(limit time.Duration, check func() error) error {
	deadline := time.Now().Add(limit)
	for delay := 20 * time.Millisecond; ; delay = min(2*delay, 400*time.Millisecond) {
		if err := check(); err == nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(delay)
	}
}
