package scheduling

import (
	"time"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// PreviewUncached is like Preview, but starts from an empty cache. It does not change the scheduler's own cache.
func (s *Scheduler) PreviewUncached(pod *cluster.Pod, now time.Time) Preview {
	placerCopy := *s.placer
	placerCopy.cache = shapeCache{}
	uncached := *s
	uncached.placer = &placerCopy
	return uncached.Preview(pod, now)
}
