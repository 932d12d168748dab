package manager

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/controller/registry"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/driver/live"
)

// kube-scheduler serves all of its profiles under one Lease, so it serves none of them while Muster holds that
// Lease. The profiles are in a file on its host, which Muster cannot read, so this file looks for signs of them.
// A pod's schedulerName is not such a sign, because anyone who may create a pod could then stop the scheduler.

var stockSchedulerLease = cluster.Ref{Kind: cluster.KindLease, Namespace: metav1.NamespaceSystem, Name: "kube-scheduler"}

// LackingProfileError says why Muster's scheduler must not take kube-scheduler's Lease.
type LackingProfileError struct {
	sign string
	// isFromEvent is set if the sign is one that anyone who may write events could have forged.
	isFromEvent bool
}

func (e *LackingProfileError) Error() string {
	return e.sign + "; pass kube-scheduler's configuration file as --config, or leave the scheduler out of --controllers"
}

// CheckProfiles returns a *LackingProfileError if Muster's scheduler would refuse to start. Any other error means
// that this could not be checked.
func CheckProfiles(ctx context.Context, client *live.Client, config registry.Config, election Election) error {
	competes := election.Elect && slices.Contains(config.Controllers, registry.Scheduler)
	if !competes || election.leaseFor(config, registry.Scheduler) != stockSchedulerLease {
		return nil
	}
	var stockHost string
	object, err := client.Do(ctx, new(effect.Read(stockSchedulerLease)))
	if lease, found := object.(*coordinationv1.Lease); found && err == nil {
		stockHost = stockHostOf(lease)
	}
	return checkProfiles(ctx, client, config, stockHost)
}

// checkProfiles is CheckProfiles for a caller that knows on which host kube-scheduler last held its Lease. stockHost
// is empty if there is none.
func checkProfiles(ctx context.Context, client *live.Client, config registry.Config, stockHost string) error {
	return errors.Join(checkStaticPods(ctx, client, config), checkEvents(ctx, client, config, stockHost))
}

// stockHostOf returns the host name of a Lease's holder, or "" if that is not a stock program. Stock's identity is
// its host name, an underscore and a UUID.
func stockHostOf(lease *coordinationv1.Lease) string {
	holder := ptr.Deref(lease.Spec.HolderIdentity, "")
	if strings.HasPrefix(holder, identityPrefix) {
		return ""
	}
	host, _, _ := strings.Cut(holder, "_")
	return host
}

// checkStaticPods fails if kube-scheduler is a static pod with a configuration file, and Muster has none.
func checkStaticPods(ctx context.Context, client *live.Client, config registry.Config) error {
	if config.Scheduler.File.Kind != "" {
		return nil
	}
	scope := live.Scope{Namespace: metav1.NamespaceSystem, Labels: "component=kube-scheduler"}
	return client.Each(ctx, cluster.KindPod, scope, func(object cluster.APIObject) error {
		pod := object.(*corev1.Pod)
		isStatic := cluster.KindNode.MatchesOwner(cluster.ControllerOf(pod))
		if isStatic && slices.ContainsFunc(pod.Spec.Containers, hasConfigFlag) {
			return &LackingProfileError{sign: fmt.Sprintf("the static pod %s has a configuration file, and Muster has none", pod.Name)}
		}
		return nil
	})
}

func hasConfigFlag(container corev1.Container) bool {
	return slices.ContainsFunc(slices.Concat(container.Command, container.Args), func(argument string) bool {
		return argument == "--config" || strings.HasPrefix(argument, "--config=")
	})
}

// checkEvents fails if the kube-scheduler on a host has bound a pod under a name that Muster does not serve. Each
// profile reports its events under its own name, from the instance NAME-HOST.
func checkEvents(ctx context.Context, client *live.Client, config registry.Config, stockHost string) error {
	if stockHost == "" {
		return nil
	}
	selectors := []fields.Selector{fields.OneTermEqualSelector("reason", "Scheduled")}
	for _, name := range config.SchedulerNames() {
		selectors = append(selectors, fields.OneTermNotEqualSelector("reportingComponent", name))
	}
	return client.EachEvent(ctx, fields.AndSelectors(selectors...).String(), func(event *corev1.Event) error {
		if event.ReportingInstance != event.ReportingController+"-"+stockHost {
			return nil
		}
		const format = "kube-scheduler has the profile %q, which Muster lacks, as the event %s/%s shows"
		sign := fmt.Sprintf(format, event.ReportingController, event.Namespace, event.Name)
		return &LackingProfileError{sign: sign, isFromEvent: true}
	})
}
