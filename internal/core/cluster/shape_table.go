package cluster

import (
	"crypto/sha256"
	"slices"
	"weak"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/core/overlay"
	"github.com/muster-k8s/muster/scheduler"
)

// shapeTable interns pod shapes: pods that differ in nothing that scheduling reads get the same *Shape. It holds
// them weakly, so a shape is freed with its last pod.
type shapeTable struct {
	// byDigest is keyed by a hash of the encoded shape.
	byDigest overlay.Map[[sha256.Size]byte, weak.Pointer[scheduler.Shape]]
	// untilSweep counts the shapes that may be added before the entries of freed shapes are next removed.
	untilSweep int
	// The draft and its encoding are reused, so a known shape costs no allocation to find.
	draft    corev1.Pod
	encoding []byte
	// bySharedMemory has some of the pods that ofShared has seen, by the address of their first container.
	bySharedMemory overlay.Lists[*corev1.Container, shapedPod]
}

type shapedPod struct {
	pod   *corev1.Pod
	shape *scheduler.Shape
}

const (
	minShapesPerSweep = 256
	// maxLabelSets limits the search among pods that share their containers. They usually differ only in their zone.
	maxLabelSets = 16
)

func (t *shapeTable) fork() shapeTable {
	return shapeTable{byDigest: t.byDigest.Fork(), untilSweep: minShapesPerSweep, bySharedMemory: t.bySharedMemory.Fork()}
}

// of returns a pod's shape, and the node that Pod.PinnedTo holds.
func (t *shapeTable) of(pod *corev1.Pod, whole bool) (shape *scheduler.Shape, pinnedTo string) {
	pinnedTo = trim(&t.draft, pod)
	draft := &t.draft
	if whole {
		draft = restore(draft, pod)
	}
	size := draft.Size()
	t.encoding = slices.Grow(t.encoding[:0], size)[:size]
	// Generated marshalling sorts map keys, and cannot fail with a buffer of its own size.
	_, _ = draft.MarshalToSizedBuffer(t.encoding)
	digest := sha256.Sum256(t.encoding)
	if shape := t.byDigest.Get(digest).Value(); shape != nil {
		return shape, pinnedTo
	}
	if t.untilSweep == 0 {
		t.sweep()
	}
	t.untilSweep--
	shape = scheduler.NewShape(draft.DeepCopy())
	t.byDigest.Set(digest, weak.Make(shape))
	return shape, pinnedTo
}

func (t *shapeTable) sweep() {
	t.untilSweep = minShapesPerSweep
	for digest, shape := range t.byDigest.Changed() {
		if shape.Value() == nil {
			t.byDigest.Delete(digest)
		} else {
			t.untilSweep++
		}
	}
}

// ofShared is "of" for Compactor.PodsShareMemory. It does not encode a pod that shares its spec with an earlier one.
func (t *shapeTable) ofShared(pod *corev1.Pod) (shape *scheduler.Shape, pinnedTo string) {
	if len(pod.Spec.Containers) == 0 || hasEphemeralVolume(pod) || isResizing(pod) {
		return t.of(pod, false)
	}
	key := &pod.Spec.Containers[0]
	known := t.bySharedMemory.Get(key)
	for _, other := range known {
		if sharesTrimmedFields(pod, other.pod) && SameLabels(pod.Labels, other.pod.Labels) {
			return other.shape, ""
		}
	}
	shape, pinnedTo = t.of(pod, false)
	if pinnedTo == "" && len(known) < maxLabelSets {
		t.bySharedMemory.Add(key, shapedPod{pod, shape})
	}
	return shape, pinnedTo
}

func hasEphemeralVolume(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Ephemeral != nil })
}
