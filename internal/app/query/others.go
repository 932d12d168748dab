package query

import (
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/muster-k8s/muster/internal/analysis/snapshot"
	"github.com/muster-k8s/muster/internal/analysis/unread"
	"github.com/muster-k8s/muster/internal/driver/live"
)

// OtherReader reads objects of the kinds that a plan does not simulate. It is not safe for concurrent use.
type OtherReader struct {
	client    *live.Client
	resources map[schema.GroupVersionKind]live.Resource
	// failures has the kinds that are not worth another request, which could take as long to fail.
	failures map[schema.GroupVersionKind]*ReadError
}

// NewOtherReader returns a reader that has made no request yet.
func NewOtherReader(client *live.Client) *OtherReader {
	core := corev1.SchemeGroupVersion
	return &OtherReader{
		client: client,
		resources: map[schema.GroupVersionKind]live.Resource{
			snapshot.ConfigMapKind.WithVersion(core.Version): {GroupVersionResource: core.WithResource("configmaps"), Namespaced: true},
			snapshot.SecretKind.WithVersion(core.Version):    {GroupVersionResource: core.WithResource("secrets"), Namespaced: true},
		},
		failures: map[schema.GroupVersionKind]*ReadError{},
	}
}

func (r *OtherReader) resourceOf(ctx context.Context, kind schema.GroupVersionKind) (live.Resource, *ReadError) {
	if resource, found := r.resources[kind]; found || r.failures[kind] != nil {
		return resource, r.failures[kind]
	}
	resource, err := r.client.Discover(ctx, kind)
	if err != nil {
		// The name of the resource is what could not be read, so the kind stands in for it.
		r.failures[kind] = newReadError(unread.Target{Resource: strings.ToLower(kind.GroupKind().String())}, err)
		return resource, r.failures[kind]
	}
	r.resources[kind] = resource
	return resource, nil
}

// Get returns one object, or nil if the cluster does not have it or its kind. Its error is a *ReadError.
func (r *OtherReader) Get(ctx context.Context, ref snapshot.OtherRef, version string) (*snapshot.Other, error) {
	other, failure := r.get(ctx, ref, version)
	if failure != nil && failure.Reason != unread.NotFound {
		return nil, failure
	}
	return other, nil
}

func (r *OtherReader) get(ctx context.Context, ref snapshot.OtherRef, version string) (*snapshot.Other, *ReadError) {
	kind := ref.Kind.WithVersion(version)
	resource, failure := r.resourceOf(ctx, kind)
	if failure != nil {
		return nil, failure
	}
	target := unread.Target{Resource: resource.Resource, Name: ref.Name}
	if resource.Namespaced {
		target.Namespace = ref.Namespace
	}
	data, err := r.client.GetJSON(ctx, resource, ref.Namespace, ref.Name)
	var other *snapshot.Other
	if err == nil {
		other, err = snapshot.ParseOther(kind, data)
	}
	if err == nil {
		return other, nil
	}
	failure = newReadError(target, err)
	if failure.Reason == unread.Timeout {
		r.failures[kind] = failure
	}
	return nil, failure
}

// AddOthers adds to a snapshot what lets a plan tell whether a manifest changes an object that it does not simulate:
// the ConfigMaps that workloads read, the CronJobs, and the custom resources that own pods. It also adds the status of
// cluster-autoscaler, and reads no Secret. A plan can do without any of them, so it returns the lists that failed, and goes on.
func AddOthers(ctx context.Context, client *live.Client, s *snapshot.Snapshot) (failed []unread.Item) {
	reader := NewOtherReader(client)
	list := func(kind schema.GroupVersionKind, keeps func(*snapshot.Other) bool) {
		if failure := reader.addKind(ctx, s, kind, keeps); failure != nil && failure.Reason != unread.NotFound {
			failed = append(failed, failure.Item)
		}
	}
	if used := s.ConfigMapsInUse(); len(used) > 0 {
		list(snapshot.ConfigMapKind.WithVersion("v1"), func(other *snapshot.Other) bool { return used[other.Ref()] })
	}
	// A user who may not read this is not told, since a plan has other ways to notice cluster-autoscaler.
	if status, _ := reader.get(ctx, snapshot.AutoscalerStatus, "v1"); status != nil {
		s.AddOther(status)
	}
	// A CronJob owns pods only now and then, so all are kept.
	list(snapshot.CronJobKind.WithVersion("v1"), func(*snapshot.Other) bool { return true })

	// Each round adds the owners of what the round before it added, as a Kafka owns its sets of pods.
	owners := s.PodOwners()
	for round := 0; round < maxOwnerDepth && len(owners) > 0; round++ {
		next := snapshot.Owners{}
		isOwner := matcherFor(owners)
		for _, kind := range customKindsOf(owners) {
			list(kind, func(other *snapshot.Other) bool {
				if !isOwner(other) {
					return false
				}
				next.AddOwnersOf(other)
				return true
			})
		}
		maps.DeleteFunc(next, func(ref snapshot.OtherRef, _ string) bool { return s.Other(ref) != nil })
		owners = next
	}
	return failed
}

// maxOwnerDepth limits the chain of custom resources above a pod.
const maxOwnerDepth = 4

// matcherFor returns a test for whether an object, which may be cluster-scoped, is one of the owners.
func matcherFor(owners snapshot.Owners) func(*snapshot.Other) bool {
	refs := map[snapshot.OtherRef]bool{}
	for ref := range owners {
		refs[ref] = true
		refs[snapshot.OtherRef{Kind: ref.Kind, Name: ref.Name}] = true
	}
	return func(other *snapshot.Other) bool { return refs[other.Ref()] }
}

// customKindsOf returns each custom kind among the owners once, in sorted order.
func customKindsOf(owners snapshot.Owners) (kinds []schema.GroupVersionKind) {
	for _, ref := range slices.SortedFunc(maps.Keys(owners), snapshot.OtherRef.Compare) {
		isListed := len(kinds) > 0 && kinds[len(kinds)-1].GroupKind() == ref.Kind
		if !isListed && ref.Kind != snapshot.CronJobKind {
			kinds = append(kinds, ref.Kind.WithVersion(owners[ref]))
		}
	}
	return kinds
}

func (r *OtherReader) addKind(
	ctx context.Context, s *snapshot.Snapshot, kind schema.GroupVersionKind, keeps func(*snapshot.Other) bool,
) *ReadError {
	resource, failure := r.resourceOf(ctx, kind)
	if failure != nil {
		return failure
	}
	err := r.client.EachJSON(ctx, resource, func(data []byte) error {
		other, err := snapshot.ParseOther(kind, data)
		if err == nil && keeps(other) {
			s.AddOther(other)
		}
		return err
	})
	if err != nil {
		return newReadError(unread.Target{Resource: resource.Resource}, err)
	}
	return nil
}
