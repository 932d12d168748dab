// Package snapshot holds what a plan needs of a cluster, and reads and writes that as a Kubernetes List.
package snapshot

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/controller/simnode"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/driver/sim"
	"github.com/muster-k8s/muster/internal/driver/sim/apiserver"
)

// MaxPods is how many pods a plan may have.
const MaxPods = 2_000_000

// ErrTooManyPods names that limit.
var ErrTooManyPods = errors.New("a plan may have up to 2,000,000 pods, which is the limit")

// Snapshot is a cluster at one moment. Its objects are never changed, and have what apiserver.Server.Load asks for.
type Snapshot struct {
	Taken time.Time
	// Has tells a kind of which there are no objects from one that was left out.
	Has [cluster.KindCount]bool
	// ManagedBy is what Muster ran on the cluster.
	ManagedBy registry.ManagedBy
	// redactor is nil if the values are in the clear.
	redactor *redactor

	objects [cluster.KindCount][]cluster.APIObject
	byRef   map[cluster.Ref]int
	// applyRecords has the annotations and managed fields that tell how an object was last applied.
	applyRecords map[cluster.Ref]applyRecord
	trimmer      *Slimmer
	count        int
}

func newSnapshot() *Snapshot {
	return &Snapshot{byRef: map[cluster.Ref]int{}, applyRecords: map[cluster.Ref]applyRecord{}, trimmer: NewSlimmer()}
}

// Of returns the objects of a kind.
func (s *Snapshot) Of(kind cluster.Kind) []cluster.APIObject { return s.objects[kind] }

// Get returns an object, or nil.
func (s *Snapshot) Get(ref cluster.Ref) cluster.APIObject {
	if i, found := s.byRef[ref]; found {
		return s.objects[ref.Kind][i]
	}
	return nil
}

// add takes over an object. A second with the same name takes the place of the first.
func (s *Snapshot) add(object cluster.APIObject) error {
	ref := cluster.RefOf(object)
	switch {
	case ref.Name == "":
		return fmt.Errorf("a %s has no name", ref.Kind)
	case ref.Kind == cluster.KindLease && ref != registry.LeaseRef:
		return nil
	case len(s.objects[cluster.KindPod]) > MaxPods:
		return ErrTooManyPods
	case ref.Kind.Namespaced() && ref.Namespace == "":
		ref.Namespace = metav1.NamespaceDefault
	case !ref.Kind.Namespaced():
		ref.Namespace = ""
	}
	if err := apiserver.CheckWhole(object); err != nil {
		return fmt.Errorf("%s: %w", ref, err)
	}
	s.count++
	object.SetNamespace(ref.Namespace)
	object.SetResourceVersion(strconv.Itoa(s.count))
	if object.GetUID() == "" {
		object.SetUID(types.UID(fmt.Sprint("unnamed-", s.count)))
	}
	if p := extractApplyRecord(object); mayComeFromManifest(object) {
		s.applyRecords[ref] = p
	}
	apiserver.SetDefaults(object)
	if pod, isPod := object.(*corev1.Pod); isPod {
		object = s.trimmer.Slim(pod)
	}
	s.Has[ref.Kind] = true
	if i, found := s.byRef[ref]; found {
		s.objects[ref.Kind][i] = object
		return nil
	}
	s.byRef[ref], s.objects[ref.Kind] = len(s.objects[ref.Kind]), append(s.objects[ref.Kind], object)
	return nil
}

func (s *Snapshot) finish() (*Snapshot, error) {
	if len(s.objects[cluster.KindNode]) == 0 {
		return nil, errors.New("it has no nodes, and a plan needs them")
	}
	if s.Taken.IsZero() {
		s.Taken = s.latestTime()
	}
	lease, _ := s.Get(registry.LeaseRef).(*coordinationv1.Lease)
	s.Taken, s.ManagedBy, s.trimmer = s.Taken.UTC().Truncate(time.Second), registry.ManagedByFromLease(lease, s.Taken), nil
	return s, nil
}

// latestTime stands in for the moment of a file that does not give it.
func (s *Snapshot) latestTime() (latest time.Time) {
	for _, object := range slices.Concat(s.objects[:]...) {
		latest = effect.Latest(latest, object.GetCreationTimestamp().Time)
		switch o := object.(type) {
		case *corev1.Pod:
			for _, c := range o.Status.Conditions {
				latest = effect.Latest(latest, c.LastTransitionTime.Time)
			}
		case *corev1.Node:
			for _, c := range o.Status.Conditions {
				latest = effect.Latest(latest, c.LastHeartbeatTime.Time)
			}
		}
	}
	if latest.IsZero() {
		return sim.Epoch
	}
	return latest
}

// Empty returns a cluster like the one that "muster up" starts.
func Empty(nodes, zones int) (*Snapshot, error) {
	objects := []cluster.APIObject{simnode.DefaultStorageClass()}
	for i := range nodes {
		objects = append(objects, simnode.Ready(simnode.Template{}.Node(simnode.NodeName(i), simnode.ZoneName(i%zones)), sim.Epoch))
	}
	s := newSnapshot()
	for _, object := range objects {
		if err := s.add(object); err != nil {
			return nil, err
		}
	}
	for _, kind := range cluster.AllKinds() {
		s.Has[kind] = kind != cluster.KindNamespace // any may be used
	}
	s, err := s.finish()
	if err == nil {
		s.ManagedBy = registry.ManagedByMusterDefaults()
	}
	return s, err
}
