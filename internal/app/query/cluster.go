// Package query reads a live cluster for the commands that only look at it.
package query

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/muster-k8s/muster/internal/analysis/status"
	"github.com/muster-k8s/muster/internal/analysis/why"
	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/driver/live"
)

// Cluster is a view of a cluster, and a way to ask about what that leaves out.
type Cluster struct {
	View *cluster.View
	// Forbidden are the resources that could not be listed across the cluster. Partial is
	// set if placement cannot be judged without them.
	Forbidden []string
	Partial   bool

	ctx         context.Context
	client      *live.Client
	eventClient corev1client.EventsGetter
	eventCache  map[cluster.Ref][]why.Event
}

var (
	// Owners are read first, so that none is seen to have pods that are missing.
	workloadKinds = []cluster.Kind{
		cluster.KindDeployment, cluster.KindStatefulSet, cluster.KindDaemonSet, cluster.KindReplicaSet, cluster.KindControllerRevision, cluster.KindPod,
	}
	schedulingKinds = []cluster.Kind{cluster.KindPod, cluster.KindNode, cluster.KindClaim, cluster.KindVolume, cluster.KindStorageClass}
	otherKinds      = []cluster.Kind{
		cluster.KindNode, cluster.KindClaim, cluster.KindVolume, cluster.KindStorageClass, cluster.KindNamespace, cluster.KindDisruptionBudget,
		cluster.KindCSINode, cluster.KindCSIDriver, cluster.KindStorageCapacity, cluster.KindVolumeAttachment,
	}
)

// ReadCluster reads the workloads of a namespace, or of all for "", and as much as it may of
// what their placement depends on.
func ReadCluster(ctx context.Context, config *rest.Config, client *live.Client, namespace string) (*Cluster, error) {
	events, err := corev1client.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	r := &Cluster{View: cluster.NewView(), ctx: ctx, client: client, eventClient: events, eventCache: map[cluster.Ref][]why.Event{}}
	for _, kind := range slices.Concat(workloadKinds, otherKinds) {
		needed, scope := slices.Contains(workloadKinds, kind), live.Scope{}
		if needed && kind != cluster.KindPod {
			scope.Namespace = namespace
		}
		err := client.Load(ctx, r.View, scope, kind)
		if apierrors.IsForbidden(err) && scope.Namespace == "" {
			r.Forbidden, r.Partial = append(r.Forbidden, kind.Resource()), r.Partial || slices.Contains(schedulingKinds, kind)
			if namespace != "" && kind.Namespaced() {
				err = client.Load(ctx, r.View, live.Scope{Namespace: namespace}, kind)
			}
		}
		if err != nil && (needed || !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err)) {
			return nil, err
		}
	}
	return r, nil
}

// Whole implements why.Details.
func (r *Cluster) Whole(ref cluster.Ref) cluster.APIObject {
	object, _ := r.client.Do(r.ctx, new(effect.Read(ref)))
	return object
}

// Events implements why.Details. There are none for a user who may not read them.
func (r *Cluster) Events(object cluster.Object) []why.Event {
	ref := cluster.RefOf(object)
	if events, asked := r.eventCache[ref]; asked {
		return events
	}
	var events []why.Event
	if list, err := r.eventClient.Events(ref.Namespace).List(r.ctx, metav1.ListOptions{FieldSelector: "involvedObject.uid=" + string(object.GetUID())}); err == nil {
		for _, event := range list.Items {
			at := effect.Latest(event.LastTimestamp.Time, event.EventTime.Time)
			if event.Series != nil {
				at = event.Series.LastObservedTime.Time
			}
			events = append(events, why.Event{Warning: event.Type == corev1.EventTypeWarning, Reason: event.Reason, Message: event.Message, At: at})
		}
	}
	slices.SortStableFunc(events, func(a, b why.Event) int { return a.At.Compare(b.At) })
	r.eventCache[ref] = events
	return events
}

// GuessManagedBy goes by the traces that Muster leaves, for a user who may not read its Lease.
func (r *Cluster) GuessManagedBy() registry.ManagedBy {
	for _, object := range workload.All(r.View) {
		if report := status.Of(r.View, object, time.Now()); report.Status.Tracked() {
			return registry.ManagedByMusterDefaults()
		}
	}
	return registry.ManagedBy{}
}
