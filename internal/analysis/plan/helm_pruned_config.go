package plan

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-k8s/muster/internal/analysis/snapshot"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/manifest"
)

// findPrunedConfig warns of the ConfigMaps and Secrets that Helm deletes although the release's workloads read them, and
// records them in prunedConfig. kept has those that stay in the release.
func (c *change) findPrunedConfig(b *Baseline, kept map[snapshot.OtherRef]manifest.Object) {
	isPruned := func(ref snapshot.OtherRef) bool {
		if _, isKept := kept[ref]; isKept {
			return false
		}
		live := c.getOther(b, ref, "v1").object
		return live != nil && c.helmWouldDelete(b, live)
	}
	for _, e := range c.edits {
		if !workload.HasRollouts(cluster.KindOf(e.APIObject)) {
			continue
		}
		name := cluster.RefOf(e.APIObject).RelativeTo(b.namespace)
		warned := map[snapshot.OtherRef]bool{}
		for _, use := range snapshot.ConfigUses(e.GetNamespace(), &podTemplateOf(e.APIObject).Spec) {
			if !use.Optional && !warned[use.Ref] && isPruned(use.Ref) {
				warned[use.Ref] = true
				c.prunedConfig[use.Ref] = true
				c.warnAbout(name, DeletedInUse, "%s can start no more pods, because Helm deletes %s", nameOfOther(b, use.Ref))
			}
		}
		if !e.changesTemplate() {
			continue
		}
		// Only the stable pods read the old ConfigMap if its name has a hash of its data.
		for _, use := range c.runningConfigUses(b, e.live) {
			if !warned[use.Ref] && isPruned(use.Ref) {
				warned[use.Ref] = true
				c.warn(ConfigChanged, "Helm deletes %s, which the stable pods of %s read; an abort will not bring it back",
					nameOfOther(b, use.Ref), name)
			}
		}
	}
}

// holdIfConfigIsPruned keeps a new pod from becoming ready if it needs something in prunedConfig. A hook's pod may run
// before the deletion, and is left alone.
func (s *simulation) holdIfConfigIsPruned(pod *corev1.Pod) {
	if s.change == nil || len(s.change.prunedConfig) == 0 {
		return
	}
	stats := s.workloads.of(pod)
	if stats == nil || !workload.HasRollouts(stats.ref.Kind) {
		return
	}
	for _, use := range snapshot.ConfigUses(pod.Namespace, &pod.Spec) {
		if !use.Optional && s.change.prunedConfig[use.Ref] {
			stats.missingConfig = use.Ref.String()
			metav1.SetMetaDataAnnotation(&pod.ObjectMeta, cluster.OutcomeAnnotation, "never-ready")
		}
	}
}
