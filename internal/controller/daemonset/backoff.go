package daemonset

import (
	"time"

	"github.com/muster-k8s/muster/internal/controller"
)

const (
	initialBackoff = time.Second
	maxBackoff     = 15 * time.Minute
	// backoffExpiry is how long after the end of a node's last backoff its failures are forgotten.
	backoffExpiry = maxBackoff
)

// failedPodBackoff delays the replacement of pods that keep failing on one node, for example because the kubelet
// rejects them. The zero value imposes no delay, so the first failed pod is replaced at once.
type failedPodBackoff struct {
	failures int
	// until is the earliest time at which the node's next failed pod may be deleted and replaced.
	until time.Time
}

// recordFailure is called when a failed pod is deleted. It doubles the delay for the next one.
func (b *failedPodBackoff) recordFailure(now time.Time) {
	if now.Sub(b.until) > backoffExpiry {
		b.failures = 0
	}
	b.failures++
	b.until = now.Add(controller.Backoff(initialBackoff, maxBackoff, b.failures))
}
