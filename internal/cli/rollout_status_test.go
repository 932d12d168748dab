package cli

import (
	"net/http"
	"testing"
	"time"
)

const slowRollout = "nodes 3\napply web ready-after=1m\nwait 1s"

// failingFrom makes every request fail, from the given one on. The first three are the command's first read.
func failingFrom(first int, with fault) func(int, request) fault {
	return func(index int, _ request) fault {
		if index >= first {
			return with
		}
		return noFault
	}
}

func TestCredentialsThatStopWorkingAreNotAFailedRollout(t *testing.T) {
	c := newFakeCluster(t, slowRollout)
	for _, with := range []fault{http.StatusUnauthorized, http.StatusForbidden} {
		got := c.run("rollout status deploy/web -o json", failingFrom(8, with))
		requireResult(t, got, 1, "cannot tell how the rollout stands", "get deployments/web")
		if got.stdout != "" || got.took > time.Minute {
			t.Errorf("with %s, got %s", with, got)
		}
	}
}

func TestATimeoutCoversEveryReadAndBlamesOnlyARolloutThatWasRead(t *testing.T) {
	c := newFakeCluster(t, slowRollout)
	const args = "rollout status deploy/web --timeout 5s"
	requireResult(t, c.run(args, nil), 3, "timed out after 5s")
	requireResult(t, c.run("rollout status deploy/web --timeout 1ns", nil), 3, "timed out", "0 available")
	for first := range 10 {
		for _, with := range []fault{noAnswer, halfAnswer, http.StatusServiceUnavailable} {
			if got := c.run(args, failingFrom(first, with)); got.status != 1 || got.took > 7*time.Second {
				t.Errorf("with %s from request %d on, got %s", with, first, got)
			}
		}
	}
}

func TestAWaitForARolloutOutlastsAFaultThatPasses(t *testing.T) {
	for _, with := range []fault{noAnswer, halfAnswer, loginPage, http.StatusUnauthorized, http.StatusInternalServerError} {
		c := newFakeCluster(t, slowRollout)
		got := c.run("rollout status deploy/web", func(index int, _ request) fault {
			switch index {
			case 8, 9:
				return with
			case 10:
				c.change("settle")
			}
			return noFault
		})
		requireResult(t, got, 0, "cannot be read, trying again", "complete, 1 of 1 available")
		if got.took > 2*time.Minute {
			t.Errorf("with %s, it is slow to try again: %s", with, got)
		}
	}
}

func TestOnlyAMissingWorkloadCountsAsDeleted(t *testing.T) {
	c := newFakeCluster(t, slowRollout)
	requireResult(t, c.run("rollout status deploy/web", failingFrom(3, http.StatusNotFound)), 3, "it was deleted")
	requireResult(t, c.run("rollout status deploy/web --timeout 5s", func(index int, r request) fault {
		if index > 3 && r.resource == "replicasets" {
			return http.StatusNotFound
		}
		return noFault
	}), 1, "list replicasets")
}

func TestTheLimitOnARequestCanBeChanged(t *testing.T) {
	c := newFakeCluster(t, slowRollout)
	for _, limit := range []time.Duration{time.Second, 5 * time.Minute} {
		for _, resource := range []string{"", "deployments"} {
			got := c.run("rollout list --request-timeout "+limit.String(), failing(noAnswer, resource))
			if got.status != 1 || got.took != limit {
				t.Errorf("with a limit of %s, got %s", limit, got)
			}
		}
	}
	requireResult(t, c.run("rollout list --request-timeout 0", nil), 1, "must be above zero")
}
