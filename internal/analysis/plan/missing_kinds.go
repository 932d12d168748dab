package plan

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/analysis/snapshot"
	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// need says when the lack of a kind is worth a warning. Later values warn more often, and zero never does.
type need uint8

const (
	// neededIfUnread is for a kind of which a cluster often has none, or that seldom changes an outcome. A file from
	// kubectl cannot tell "none" from "not asked for", so only a list that is known to have failed gets a warning.
	neededIfUnread need = iota + 1
	needed
)

// kindSet says how much a plan needs each kind.
type kindSet [cluster.MaxKinds]need

func (s *kindSet) add(level need, kinds ...cluster.Kind) {
	for _, kind := range kinds {
		s[kind] = max(s[kind], level)
	}
}

// kindsNeededBy returns the kinds that could change the outcome of any plan that starts from the snapshot.
func kindsNeededBy(start *snapshot.Snapshot, managedByIsGiven bool) (kinds kindSet) {
	kinds.add(needed,
		cluster.KindPod, cluster.KindDisruptionBudget, cluster.KindPriorityClass, cluster.KindResourceQuota,
		cluster.KindLimitRange, cluster.KindStorageClass)
	// Services and Namespaces affect where pods go. Without the others, a plan cannot say what it does not model.
	kinds.add(neededIfUnread,
		cluster.KindService, cluster.KindNamespace, cluster.KindHPA, cluster.KindMutatingWebhooks, cluster.KindValidatingWebhooks)
	if !managedByIsGiven {
		kinds.add(neededIfUnread, cluster.KindLease)
	}
	for _, kind := range append([]cluster.Kind{cluster.KindPod}, workloadKinds...) {
		for _, object := range start.Of(kind) {
			kinds.add(needed, ownerKind(object))
			kinds.addNeedsOf(object, needed)
		}
	}
	return kinds
}

// addNeedsOf adds the kinds that hold an object's revisions and the storage of its pods.
func (s *kindSet) addNeedsOf(object cluster.APIObject, level need) {
	switch object := object.(type) {
	case *corev1.Pod:
		s.addStorage(&object.Spec, level)
	case *appsv1.Deployment:
		s.add(level, cluster.KindReplicaSet)
	case *appsv1.DaemonSet:
		s.add(level, cluster.KindControllerRevision)
	case *appsv1.StatefulSet:
		s.add(level, cluster.KindControllerRevision)
		if len(object.Spec.VolumeClaimTemplates) > 0 {
			s.add(neededIfUnread, cluster.StorageKinds()...)
		}
	}
	if slices.Contains(workloadKinds, cluster.KindOf(object)) {
		if template := registry.SpecOf(object).Template; template != nil {
			s.addStorage(&template.Spec, neededIfUnread)
		}
	}
}

// addStorage adds the kinds that decide where a pod's claims let it run, if it has any.
func (s *kindSet) addStorage(pod *corev1.PodSpec, level need) {
	usesClaim := func(volume corev1.Volume) bool { return cluster.ClaimName(&volume) != "" }
	if slices.ContainsFunc(pod.Volumes, usesClaim) {
		s.add(level, cluster.KindClaim, cluster.KindVolume)
		s.add(neededIfUnread, cluster.StorageKinds()...)
	}
}

// warnMissingKinds warns of the kinds that the snapshot does not include, and that could change the outcome.
func (c *change) warnMissingKinds(b *Baseline) {
	kinds := b.neededKinds
	for _, e := range c.edits {
		// Without its kind, a manifest would seem to create an object that may exist.
		kinds.add(neededIfUnread, cluster.KindOf(e.APIObject))
		kinds.addNeedsOf(e.APIObject, neededIfUnread)
	}
	var warnings []Remark
	warn := func(cause string) {
		warnings = append(warnings, Remark{MissingKinds, cause + "; the plan assumes that the cluster has none"})
	}
	var absent []string
	for _, kind := range cluster.AllKinds() {
		item := b.start.Unread[kind]
		switch {
		case item != nil && kinds[kind] >= neededIfUnread:
			c.unread = append(c.unread, *item)
			warn(item.Message)
		case !b.start.Has[kind] && kinds[kind] == needed:
			absent = append(absent, kind.Resource())
		}
	}
	if len(absent) > 0 {
		warn("the snapshot has no " + strings.Join(absent, ", "))
	}
	c.warnings = slices.Insert(c.warnings, 0, warnings...)
}
