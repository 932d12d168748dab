package registry

import (
	"fmt"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/controller/rollout"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// LeaseRef is where Muster's controllers say that they are running, and what they serve.
var LeaseRef = cluster.Ref{Kind: cluster.KindLease, Namespace: metav1.NamespaceSystem, Name: "muster-controllers"}

const (
	controllersAnnotation = rollout.StatusPrefix + "controllers"
	gatesAnnotation       = rollout.StatusPrefix + "feature-gates"
	// maxClockSkew is how far the reader's clock may be ahead of the writer's.
	maxClockSkew = time.Minute
)

// ManagedBy returns what a process with this configuration does in place of stock. Simulated nodes, and a
// scheduler with a name of its own, replace nothing of stock's.
func (c Config) ManagedBy() ManagedBy {
	managedBy := ManagedBy{gates: c.Gates}
	for _, name := range c.Controllers {
		if name != SimNodes && (name != Scheduler || c.Scheduler.SchedulerName == "") {
			managedBy.controllers = append(managedBy.controllers, string(name))
		}
	}
	return managedBy
}

// Notice returns the annotations for the Lease.
func (c Config) Notice() map[string]string {
	names := c.ManagedBy().controllers
	var gates []string
	for _, gate := range gateTable {
		gates = append(gates, fmt.Sprintf("%s=%t", gate.name, *gate.field(&c.Gates)))
	}
	return map[string]string{controllersAnnotation: strings.Join(names, ","), gatesAnnotation: strings.Join(gates, ",")}
}

// ManagedBy is what Muster does on a cluster. The zero value is a stock cluster's.
type ManagedBy struct {
	controllers []string
	gates       controller.Gates
}

// ManagedByMuster is that of a cluster on which Muster runs everything, with the given gates.
func ManagedByMuster(gates controller.Gates) ManagedBy {
	return Config{Controllers: All(), Gates: gates}.ManagedBy()
}

// ManagedByMusterDefaults is ManagedByMuster with the default gates.
func ManagedByMusterDefaults() ManagedBy {
	gates, _ := ParseGates("")
	return ManagedByMuster(gates)
}

// Controllers lists those that are Muster's.
func (s ManagedBy) Controllers() []string { return s.controllers }

// ManagedByFromLease reads the Lease, which may be nil. One that has run out or been given up promises nothing.
func ManagedByFromLease(lease *coordinationv1.Lease, now time.Time) ManagedBy {
	if lease == nil || ptr.Deref(lease.Spec.HolderIdentity, "") == "" || lease.Spec.RenewTime == nil ||
		now.Sub(lease.Spec.RenewTime.Time) > time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0))*time.Second+maxClockSkew {
		return ManagedBy{}
	}
	s := ManagedBy{strings.Split(lease.Annotations[controllersAnnotation], ","), controller.Gates{Rollouts: true}}
	// Not ParseGates, which would refuse a gate of a newer release.
	settings := strings.Split(lease.Annotations[gatesAnnotation], ",")
	for _, gate := range gateTable {
		*gate.field(&s.gates) = slices.Contains(settings, string(gate.name)+"=true")
	}
	return s
}

// ControllerFor returns the controller of a kind of workload.
func ControllerFor(kind cluster.Kind) Name { return Name(strings.ToLower(kind.String())) }

// Runs reports whether the controller is Muster's. To ask about a workload, use Manages.
func (s ManagedBy) Runs(name Name) bool { return slices.Contains(s.controllers, string(name)) }

// Build returns a controller that behaves as the cluster's own does.
func (s ManagedBy) Build(name Name, view *cluster.View, config Config) controller.Controller {
	if config.Gates = (controller.Gates{}); s.Runs(name) {
		config.Gates = s.gates
	}
	if file := &config.Scheduler.File; !s.Runs(Scheduler) && file.PercentageOfNodesToScore == nil {
		file.PercentageOfNodesToScore = new(int32) // stock scores a sample of a large cluster
	}
	return config.build(name, view)
}
