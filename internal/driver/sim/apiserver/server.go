// Package apiserver is an API server in memory. It is the one place that models what
// Muster leaves to stock Kubernetes: defaults, admission and housekeeping.
package apiserver

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// Server stores objects. Those that it hands out are never changed afterwards.
type Server struct {
	// MutatePod, if set, has the last word on a pod that has been admitted.
	MutatePod func(*corev1.Pod) (*corev1.Pod, error)

	// objects are by kind, namespace and name.
	objects [cluster.MaxKinds]map[string]map[string]cluster.APIObject
	version uint64
	// uidSuffix keeps new UIDs apart from loaded ones, which may be another simulation's.
	uidSuffix string
	now       func() time.Time
	watch     func(Event)

	// dependents lists the objects that name each owner.
	dependents map[types.UID]map[cluster.Ref]bool
	// housekeepingQueue are objects that housekeeping must look at.
	housekeepingQueue []cluster.Ref
	// unloadedOwners are owners that were missing from what was loaded, and so have not gone.
	unloadedOwners map[types.UID]bool
	// removedNodes leaves out nodes that never were. Collecting their pods at once would have a controller replace them for ever.
	removedNodes map[string]bool
	// deferredPods are pods that were bound to one of those. They too would be replaced for ever, so they wait for a later instant.
	deferredPods []cluster.Ref
	deferredAt   time.Time
	// budgetCounts are by namespace, and usage is by quota.
	budgetCounts map[string][]*podCounts
	usageByQuota map[cluster.Ref]corev1.ResourceList
}

// Event is a change as a watch reports it.
type Event struct {
	Kind    cluster.Kind
	Object  cluster.APIObject
	Deleted bool
}

// New returns an empty server that tells watch of every change, in order.
func New(now func() time.Time, watch func(Event)) *Server {
	s := &Server{
		now: now, watch: watch, dependents: map[types.UID]map[cluster.Ref]bool{}, unloadedOwners: map[types.UID]bool{},
		removedNodes: map[string]bool{}, budgetCounts: map[string][]*podCounts{}, usageByQuota: map[cluster.Ref]corev1.ResourceList{},
	}
	for _, kind := range cluster.AllKinds() {
		s.objects[kind] = map[string]map[string]cluster.APIObject{}
	}
	return s
}

// Load fills an empty server with objects as they are, and tells no watch. They must have
// UIDs, and resourceVersions that are numbers. They are not changed, so servers may share them.
func (s *Server) Load(objects iter.Seq[cluster.APIObject]) {
	s.uidSuffix = "-new"
	for object := range objects {
		version, _ := strconv.ParseUint(object.GetResourceVersion(), 10, 64)
		s.version = max(s.version, version)
		s.index(cluster.RefOf(object), object)
		s.indexDependent(object)
	}
	for object := range objects {
		for _, reference := range object.GetOwnerReferences() {
			if owner, _ := s.findOwner(object, reference); owner == nil {
				s.unloadedOwners[reference.UID] = true
			}
		}
	}
	for _, budget := range s.List(cluster.KindDisruptionBudget) {
		s.housekeepingQueue = append(s.housekeepingQueue, cluster.RefOf(budget))
	}
	s.runHousekeeping()
}

func (s *Server) index(ref cluster.Ref, object cluster.APIObject) {
	if s.objects[ref.Kind][ref.Namespace] == nil {
		s.objects[ref.Kind][ref.Namespace] = map[string]cluster.APIObject{}
	}
	s.objects[ref.Kind][ref.Namespace][ref.Name] = object
}

// Get returns an object, or nil.
func (s *Server) Get(ref cluster.Ref) cluster.APIObject {
	return s.objects[ref.Kind][ref.Namespace][ref.Name]
}

// In returns the objects of a kind in one namespace, sorted by name.
func (s *Server) In(kind cluster.Kind, namespace string) []cluster.APIObject {
	return slices.SortedFunc(maps.Values(s.objects[kind][namespace]), func(a, b cluster.APIObject) int { return strings.Compare(a.GetName(), b.GetName()) })
}

// List returns the objects of a kind, sorted by namespace and name.
func (s *Server) List(kind cluster.Kind) (all []cluster.APIObject) {
	for _, namespace := range slices.Sorted(maps.Keys(s.objects[kind])) {
		all = append(all, s.In(kind, namespace)...)
	}
	return all
}

// ResourceVersion is that of the latest change.
func (s *Server) ResourceVersion() string { return strconv.FormatUint(s.version, 10) }

// Do carries out a write, and the housekeeping that follows from it. Like the real
// server, it answers a bind, and a delete of most kinds, with no object.
func (s *Server) Do(w *effect.Write) (cluster.APIObject, error) {
	defer s.runHousekeeping()
	if w.Verb == effect.VerbCreate {
		return s.create(w.Ref, w.Object)
	}
	object := s.Get(w.Ref)
	if object == nil {
		return nil, apierrors.NewNotFound(w.Ref.Kind.GroupResource(), w.Ref.Name)
	}
	switch w.Verb {
	case effect.VerbPatch, effect.VerbPatchStatus:
		return s.patch(w, object)
	case effect.VerbDelete, effect.VerbBind:
		if w.UID != "" && w.UID != object.GetUID() {
			return nil, conflict(w.Ref, "the UID in the precondition does not match")
		}
		if w.Verb == effect.VerbBind {
			return nil, s.bind(object.(*corev1.Pod), w.Node)
		}
		return s.delete(object, w.GraceSeconds, w.Propagation), nil
	default:
		return object, nil
	}
}

func conflict(ref cluster.Ref, message string) error {
	return apierrors.NewConflict(ref.Kind.GroupResource(), ref.Name, errors.New(message))
}

// clone returns a copy to change. That of a pod, of which there are many, has only its
// conditions and its finalizers to itself.
func clone[T cluster.APIObject](object T) T {
	pod, isPod := cluster.APIObject(object).(*corev1.Pod)
	if !isPod {
		return object.DeepCopyObject().(T)
	}
	copied := *pod
	copied.Finalizers, copied.Status.Conditions = slices.Clone(pod.Finalizers), slices.Clone(pod.Status.Conditions)
	return cluster.APIObject(&copied).(T)
}

// timestamp is the time as the API stores it.
func (s *Server) timestamp() metav1.Time { return metav1.NewTime(s.now().Truncate(time.Second)) }

func (s *Server) create(ref cluster.Ref, draft cluster.APIObject) (cluster.APIObject, error) {
	object := draft.DeepCopyObject().(cluster.APIObject)
	SetDefaults(object)
	if err := s.admit(ref, object); err != nil {
		return nil, err
	}
	if s.Get(ref) != nil {
		return nil, apierrors.NewAlreadyExists(ref.Kind.GroupResource(), ref.Name)
	}
	if pod, isPod := object.(*corev1.Pod); isPod && s.MutatePod != nil {
		var err error
		if object, err = s.MutatePod(pod); err != nil {
			return nil, apierrors.NewForbidden(ref.Kind.GroupResource(), ref.Name, err)
		}
	}
	// Scrambled, since rules that order by UID count on its being random.
	object.SetUID(types.UID(fmt.Sprintf("%016x%s", (s.version+1)*0x9e3779b97f4a7c15, s.uidSuffix)))
	object.SetCreationTimestamp(s.timestamp())
	object.SetGeneration(1)
	s.store(nil, object)
	if pod, isPod := object.(*corev1.Pod); isPod {
		s.createEphemeralClaims(pod)
	}
	return object, nil
}

func (s *Server) bind(pod *corev1.Pod, node string) error {
	ref := cluster.RefOf(pod)
	switch {
	case pod.DeletionTimestamp != nil:
		return conflict(ref, "the pod is being deleted")
	case pod.Spec.NodeName != "":
		return conflict(ref, "the pod is already assigned to node "+pod.Spec.NodeName)
	case len(pod.Spec.SchedulingGates) > 0:
		return conflict(ref, "the pod has scheduling gates")
	}
	bound := clone(pod)
	bound.Spec.NodeName, bound.Status.NominatedNodeName, bound.Labels = node, "", maps.Clone(pod.Labels)
	bound.Status.Conditions = slices.DeleteFunc(bound.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodScheduled })
	bound.Status.Conditions = append(bound.Status.Conditions, corev1.PodCondition{
		Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: s.timestamp(),
	})
	if target := s.Get(cluster.NodeRef(node)); target != nil {
		for _, label := range []string{corev1.LabelTopologyZone, corev1.LabelTopologyRegion} {
			if value, found := target.GetLabels()[label]; found {
				metav1.SetMetaDataLabel(&bound.ObjectMeta, label, value)
			}
		}
	} else if s.removedNodes[node] {
		s.deferredPods, s.deferredAt = append(s.deferredPods, ref), s.now()
	}
	s.store(pod, bound)
	return nil
}

// store puts a new version in the place of old, or removes the object if it was
// deleted and nothing holds it any longer.
func (s *Server) store(old, object cluster.APIObject) {
	ref := cluster.RefOf(object)
	s.version++
	object.SetResourceVersion(s.ResourceVersion())
	gone := object.GetDeletionTimestamp() != nil && len(object.GetFinalizers()) == 0 &&
		(object.GetDeletionGracePeriodSeconds() == nil || *object.GetDeletionGracePeriodSeconds() == 0)
	current := object
	if gone {
		current = nil
		delete(s.objects[ref.Kind][ref.Namespace], ref.Name)
	} else {
		s.index(ref, object)
	}
	s.updateQuotaUsage(ref, old, current)
	s.updateBudgetCounts(ref, old, current)
	s.enqueueAffected(old, object, gone)
	s.watch(Event{ref.Kind, object, gone})
}

// edit stores a changed copy of an object.
func edit[T cluster.APIObject](s *Server, object T, change func(T)) T {
	changed := clone(object)
	change(changed)
	s.store(object, changed)
	return changed
}
