package snapshot

import (
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// podGenerationLabel is the label in which a DaemonSet's pod has the template generation that it was created from.
const podGenerationLabel = "pod-template-generation"

// restoreTemplateGenerations undoes format 1's redaction of each DaemonSet's template generation. A pod that has that
// number in its label counts as updated, so with a wrong one a changed template would replace no pods.
//
// The number is that of the pods whose label has the same digest. If there are none, as at the start of a rollout or
// under OnDelete, any number above those of all the pods has the same effect.
func (s *Snapshot) restoreTemplateGenerations() {
	if s.redactor == nil || s.redactor.isPlainAnnotation(appsv1.DeprecatedTemplateGeneration) {
		return
	}
	generations := s.podGenerationsByOwner()
	for _, set := range s.Of(cluster.KindDaemonSet) {
		annotations := set.GetAnnotations()
		digest := annotations[appsv1.DeprecatedTemplateGeneration]
		if strings.HasPrefix(digest, redactedPrefix) {
			annotations[appsv1.DeprecatedTemplateGeneration] = s.redactor.findGeneration(digest, generations[set.GetUID()])
		}
	}
}

func (s *Snapshot) podGenerationsByOwner() map[types.UID]map[int]bool {
	generations := map[types.UID]map[int]bool{}
	for _, pod := range s.Of(cluster.KindPod) {
		owner := cluster.ControllerOf(pod)
		generation, err := strconv.Atoi(pod.GetLabels()[podGenerationLabel])
		if owner == nil || err != nil {
			continue
		}
		if generations[owner.UID] == nil {
			generations[owner.UID] = map[int]bool{}
		}
		generations[owner.UID][generation] = true
	}
	return generations
}

// findGeneration returns the candidate that has the digest, or else the number after the highest candidate.
func (r *redactor) findGeneration(digest string, candidates map[int]bool) string {
	highest := 0
	for generation := range candidates {
		if r.digest(strconv.Itoa(generation)) == digest {
			return strconv.Itoa(generation)
		}
		highest = max(highest, generation)
	}
	return strconv.Itoa(highest + 1)
}
