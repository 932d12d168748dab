package cli

import (
	"errors"
	"sync"

	"github.com/spf13/cobra"

	"github.com/muster-k8s/muster/internal/analysis/unread"
	"github.com/muster-k8s/muster/internal/app/query"
	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/controller/rollout"
	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/text"
	"github.com/muster-k8s/muster/internal/manifest"
)

// checkSteps returns an error if a workload has rollout annotations that are invalid, or that no controller on
// the cluster would honour.
func checkSteps(command *cobra.Command, conn *connection, objects []manifest.Object) error {
	readManagedBy := sync.OnceValues(func() (registry.ManagedBy, *unread.Item) {
		return query.ManagedBy(command.Context(), conn.client)
	})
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
		managedBy, unreadLease := readManagedBy()
		if unreadLease != nil {
			warnStepsUnknown(command, cluster.RefOf(typed), unreadLease)
		} else if !managedBy.Manages(typed) && problem == "" {
			problem = managedBy.WhyUnmanaged(typed) + ", and every pod would be replaced without a pause"
		}
		if problem != "" {
			return text.AddLines(object.FieldError("metadata.annotations", errors.New(problem)), "Nothing was applied")
		}
	}
	return nil
}

func warnStepsUnknown(command *cobra.Command, ref cluster.Ref, unreadLease *unread.Item) {
	printNote(command, "Warning: it is not known whether the steps of %s will be honoured, because %s", ref, unreadLease.Message)
}
