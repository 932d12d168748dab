package cli

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/spf13/cobra"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/controller/rollout"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/core/text"
	"github.com/muster-k8s/muster/internal/manifest"
)

// readManagedBy reads from Muster's Lease which controllers Muster runs on the cluster. A missing Lease means
// none. If the Lease cannot be read, for example because the user lacks permission, known is false.
func (c *connection) readManagedBy(ctx context.Context) (_ registry.ManagedBy, known bool) {
	object, err := c.client.Do(ctx, new(effect.Read(registry.LeaseRef)))
	lease, _ := object.(*coordinationv1.Lease)
	known = err == nil || apierrors.IsNotFound(err)
	return registry.ManagedByFromLease(lease, time.Now()), known
}

// checkSteps returns an error if a workload has rollout annotations that are invalid, or that no controller on
// the cluster would honour.
func checkSteps(command *cobra.Command, conn *connection, objects []manifest.Object) error {
	readManagedBy := sync.OnceValues(func() (registry.ManagedBy, bool) { return conn.readManagedBy(command.Context()) })
	for _, object := range objects {
		kind, _ := object.Kind()
		if !workload.HasRollouts(kind) {
			continue
		}
		typed, err := object.Typed()
		if err != nil {
			continue // The server-side dry run decides whether the object is valid.
		}
		policy := rollout.PolicyOf(typed, registry.SpecOf(typed))
		if !policy.Annotated {
			continue
		}
		problem := policy.ConfigError
		managedBy, known := readManagedBy()
		if !known {
			printNote(command,
				"Warning: the Lease %s/%s cannot be read, so it is not known whether the steps of %s will be honoured",
				registry.LeaseRef.Namespace, registry.LeaseRef.Name, cluster.RefOf(typed))
		} else if !managedBy.Manages(typed) && problem == "" {
			problem = managedBy.WhyUnmanaged(typed) + ", and every pod would be replaced without a pause"
		}
		if problem != "" {
			return text.AddLines(object.FieldError("metadata.annotations", errors.New(problem)), "Nothing was applied")
		}
	}
	return nil
}
