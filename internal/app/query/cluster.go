// Package query reads a live cluster for the packages under internal/analysis, which do no I/O. It never
// writes. Start at ReadCluster for "muster why", at Rollout and FollowRollouts for "muster rollout" and
// "muster apply", and at TakeSnapshot for "muster plan" and "muster snapshot".
package query

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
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

// Cluster holds the objects that "muster why" has listed. It implements why.Details by making further
// requests, and is not safe for concurrent use.
type Cluster struct {
	// View holds the listed objects. It is never updated.
	View *cluster.View
	// Forbidden names the resources that the user may not list across the cluster.
	Forbidden []string
	// Partial is true if scheduling depends on one of the Forbidden resources, so that running the scheduler on View
	// could give a wrong answer.
	Partial bool

	// ctx is stored because the methods of why.Details take no context.
	ctx         context.Context
	client      *live.Client
	eventClient corev1client.EventsGetter
	eventCache  map[cluster.Ref][]why.Event
}

var (
	// workloadKinds must be readable, at least in the namespace. Owners are listed before their pods. In the
	// other order, a workload that was created between the two lists would appear to be missing its pods.
	workloadKinds = []cluster.Kind{
		cluster.KindDeployment, cluster.KindStatefulSet, cluster.KindDaemonSet, cluster.KindReplicaSet,
		cluster.KindControllerRevision, cluster.KindPod,
	}
	// otherKinds are skipped if the user may not list them, or the API server does not serve them.
	otherKinds = []cluster.Kind{
		cluster.KindNode, cluster.KindClaim, cluster.KindVolume, cluster.KindStorageClass, cluster.KindNamespace,
		cluster.KindDisruptionBudget, cluster.KindCSINode, cluster.KindCSIDriver, cluster.KindStorageCapacity,
		cluster.KindVolumeAttachment,
	}
	// schedulingKinds are the kinds that set Cluster.Partial if they cannot be listed across the cluster.
	schedulingKinds = []cluster.Kind{
		cluster.KindPod, cluster.KindNode, cluster.KindClaim, cluster.KindVolume, cluster.KindStorageClass,
	}
)

// ReadCluster lists the workloads in a namespace, or in all namespaces if it is "". It also lists the objects
// that their scheduling depends on, as far as the user's permissions allow. The result uses ctx for its later
// requests.
func ReadCluster(ctx context.Context, config *rest.Config, client *live.Client, namespace string) (*Cluster, error) {
	eventClient, err := corev1client.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	c := &Cluster{
		View:        cluster.NewView(),
		ctx:         ctx,
		client:      client,
		eventClient: eventClient,
		eventCache:  map[cluster.Ref][]why.Event{},
	}
	for _, kind := range workloadKinds {
		scope := live.Scope{Namespace: namespace}
		if kind == cluster.KindPod {
			scope = live.Scope{} // The pods of every namespace share the nodes.
		}
		if err := c.load(kind, scope, namespace); err != nil {
			return nil, err
		}
	}
	for _, kind := range otherKinds {
		if err := c.load(kind, live.Scope{}, namespace); err != nil && !isUnavailable(err) {
			return nil, err
		}
	}
	return c, nil
}

// load lists one kind into the view. If a list across the cluster is forbidden, it records that, and lists the
// kind in fallbackNamespace if there is one.
func (c *Cluster) load(kind cluster.Kind, scope live.Scope, fallbackNamespace string) error {
	err := c.client.Load(c.ctx, c.View, scope, kind)
	if !apierrors.IsForbidden(err) || scope.Namespace != "" {
		return err
	}
	c.Forbidden = append(c.Forbidden, kind.Resource())
	if slices.Contains(schedulingKinds, kind) {
		c.Partial = true
	}
	if fallbackNamespace == "" || !kind.Namespaced() {
		return err
	}
	return c.client.Load(c.ctx, c.View, live.Scope{Namespace: fallbackNamespace}, kind)
}

// isUnavailable reports whether a list failed because the user lacks permission or the kind is not served.
func isUnavailable(err error) bool { return apierrors.IsForbidden(err) || apierrors.IsNotFound(err) }

// StoredObject implements why.Details. It returns nil if the object cannot be read.
func (c *Cluster) StoredObject(ref cluster.Ref) cluster.APIObject {
	object, _ := c.client.Do(c.ctx, new(effect.Read(ref)))
	return object
}

// Events implements why.Details. It lists an object's events at most once, and returns none if that fails, as
// it does for a user who may not read events.
func (c *Cluster) Events(object cluster.Object) []why.Event {
	ref := cluster.RefOf(object)
	events, cached := c.eventCache[ref]
	if !cached {
		events = c.listEvents(ref.Namespace, object.GetUID())
		c.eventCache[ref] = events
	}
	return events
}

// listEvents returns the events about an object, oldest first.
func (c *Cluster) listEvents(namespace string, uid types.UID) []why.Event {
	options := metav1.ListOptions{FieldSelector: "involvedObject.uid=" + string(uid)}
	list, err := c.eventClient.Events(namespace).List(c.ctx, options)
	if err != nil {
		return nil
	}
	var events []why.Event
	for _, event := range list.Items {
		// Clients of the core API set lastTimestamp. Clients of events.k8s.io set eventTime, and series for repeats.
		at := effect.Latest(event.LastTimestamp.Time, event.EventTime.Time)
		if event.Series != nil {
			at = event.Series.LastObservedTime.Time
		}
		events = append(events, why.Event{
			Warning: event.Type == corev1.EventTypeWarning,
			Reason:  event.Reason,
			Message: event.Message,
			At:      at,
		})
	}
	slices.SortStableFunc(events, func(a, b why.Event) int { return a.At.Compare(b.At) })
	return events
}

// GuessManagedBy is for users who may not read Muster's Lease. It assumes that Muster runs every controller if
// any workload has rollout progress recorded, and otherwise that the cluster is stock.
func (c *Cluster) GuessManagedBy() registry.ManagedBy {
	for _, object := range workload.ListWithRollouts(c.View) {
		if report := status.Of(c.View, object, time.Now()); report.Status.Tracked() {
			return registry.ManagedByMusterDefaults()
		}
	}
	return registry.ManagedBy{}
}
