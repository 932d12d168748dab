package scheduling

import (
	"container/list"
	"time"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// PreviewAfresh is Preview with an empty cache. The real one is left as it was.
func (s *Scheduler) PreviewAfresh(pod *cluster.Pod, now time.Time) Preview {
	fresh, copied := *s, *s.placer
	copied.cache = cache{byKey: map[cacheKey]*list.Element{}}
	fresh.placer = &copied
	return fresh.Preview(pod, now)
}
