package scheduling

import (
	"container/list"
	"time"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// PreviewUncached is Preview with an empty cache. The real one is left as it was.
func (s *Scheduler) PreviewUncached(pod *cluster.Pod, now time.Time) Preview {
	uncached, copied := *s, *s.placer
	copied.cache = shapeCache{byKey: map[cacheKey]*list.Element{}}
	uncached.placer = &copied
	return uncached.Preview(pod, now)
}
