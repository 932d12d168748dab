package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/text"
)

// KindsWithDowntime returns the registered kinds that Scenario.AllowDowntime can name.
func KindsWithDowntime() []cluster.Kind {
	return append(slices.Clone(workloadKinds), cluster.KindJob, cluster.KindPod)
}

// resolveAllowedDowntime fails on a name that matches nothing, since the workload that was meant is then not exempt,
// or the exemption would wait for some later workload of that name.
func (c *change) resolveAllowedDowntime(b *Baseline) error {
	const flag = "--allow-downtime"
	for _, value := range c.scenario.AllowDowntime {
		named, err := parseReference(flag, value, b.namespace)
		if err != nil {
			return err
		}
		if err := c.checkIsWorkload(b, flag, named); err != nil {
			return err
		}
		c.allowedDowntime = append(c.allowedDowntime, named)
	}
	return nil
}

// checkIsWorkload returns an error unless a report could have a workload of that name.
func (c *change) checkIsWorkload(b *Baseline, flag string, named reference) error {
	if !slices.Contains(KindsWithDowntime(), named.kind) {
		if named.kind == 0 && named.ownsPodsIn(b) {
			return nil
		}
		const format = "%s: %s/%s is neither a workload nor the controller of any pod in namespace %s"
		return fmt.Errorf(format, flag, named.kindName, named.name, named.namespace)
	}
	object := b.start.Get(named.ref())
	if object == nil {
		isCreated := slices.ContainsFunc(c.edits, func(e edit) bool { return cluster.RefOf(e.APIObject) == named.ref() })
		if isCreated || named.ownsPodsIn(b) {
			return nil
		}
		return named.notFound(b, flag)
	}
	owner := cluster.ControllerOf(object)
	if owner != nil && named.kind == cluster.KindPod || cluster.KindDeployment.MatchesOwner(owner) {
		return fmt.Errorf("%s: %s belongs to the %s %s; name the workload itself", flag, named.ref(), owner.Kind, owner.Name)
	}
	return nil
}

// ownsPodsIn reports whether the reference names the controller of a pod.
func (r reference) ownsPodsIn(b *Baseline) bool {
	return slices.ContainsFunc(b.start.Of(cluster.KindPod), func(pod cluster.APIObject) bool {
		owner := cluster.ControllerOf(pod)
		return owner != nil && r.matches(owner.Kind, pod.GetNamespace(), owner.Name)
	})
}

// matches takes a kind as manifests spell it.
func (r reference) matches(kind, namespace, name string) bool {
	isKind := strings.EqualFold(kind, r.kindName) || r.kind != 0 && kind == r.kind.String()
	return name == r.name && namespace == r.namespace && isKind
}

func (c *change) allowsDowntime(w *Workload) bool {
	return slices.ContainsFunc(c.allowedDowntime, func(named reference) bool { return named.matches(w.Kind, w.Namespace, w.Name) })
}

// AllowsDowntime reports whether the report's scenario exempts a workload, which may be from any report.
func (r *Report) AllowsDowntime(w *Workload) bool { return r.change.allowsDowntime(w) }

// hasUnwantedDowntime reports whether the workload counts for --fail-on downtime.
func (w *Workload) hasUnwantedDowntime() bool { return w.Downtime && !w.DowntimeAllowed }

func (r *Report) allowedDowntimeWarning() string {
	var names []string
	for _, w := range r.Workloads {
		if w.DowntimeAllowed {
			names = append(names, r.nameOf(w.ref))
		}
	}
	if len(names) == 0 {
		return ""
	}
	return text.List(names) + text.Plural(len(names), " drops", " drop") + " to no available pod, which --allow-downtime allows"
}
