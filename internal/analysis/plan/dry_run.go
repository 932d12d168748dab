package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/text"
	"github.com/muster-k8s/muster/internal/manifest"
)

// DryRunFunc sends an object to the cluster's API server in a dry run, as an update if it exists. It returns the
// object as the server would store it. The server's warnings may come with an error too.
//
// The error is a *RefusedError if the server refuses the object, and a *NoVerdictError if it says nothing about it.
// Any other error ends the plan.
type DryRunFunc func(object cluster.APIObject, exists bool) (admitted cluster.APIObject, warnings []string, err error)

// RefusedError is the error of a dry run in which validation or admission refused the object.
type RefusedError struct{ Cause error }

func (e *RefusedError) Error() string { return e.Cause.Error() }

// NoVerdictError is the error of a dry run that neither accepted nor refused an object, as when the user lacks
// permission for it.
type NoVerdictError struct{ Cause error }

func (e *NoVerdictError) Error() string { return e.Cause.Error() }

// dryRuns holds the answers of the cluster's API server about a change.
type dryRuns struct {
	// pods has the answer about a pod of each changed template, by workload.
	pods map[cluster.Ref]*podDryRun
	// unreachable has the error of each webhook that does not answer, by name.
	unreachable map[string]error
	// failedWorkloads and failedPods are the dry runs that gave no verdict.
	failedWorkloads, failedPods failedDryRuns
	// warnings are in the order in which they were first given.
	warnings []*serverWarning
}

// failedDryRuns names workloads, and has the error of the first.
type failedDryRuns struct {
	names []string
	cause error
}

func (f *failedDryRuns) add(name string, cause error) {
	appendIfMissing(&f.names, name)
	f.cause = cmp.Or(f.cause, cause)
}

// serverWarning is a warning from the API server, with the workloads that it was about.
type serverWarning struct {
	message string
	names   []string
}

func (d *dryRuns) addWarnings(name string, messages []string) {
	for _, message := range messages {
		i := slices.IndexFunc(d.warnings, func(known *serverWarning) bool {
			// The server warns of a field in the template, and then of the same field in the pod.
			return known.message == message || known.message == "spec.template."+message
		})
		if i < 0 {
			i = len(d.warnings)
			d.warnings = append(d.warnings, &serverWarning{message: message})
		}
		appendIfMissing(&d.warnings[i].names, name)
	}
}

// withoutOwnWarnings drops the warnings of Pod Security if the plan finds the template in violation itself. It then
// reports that, by the level that the namespace will have.
func (b *Baseline) withoutOwnWarnings(e edit, warnings []string) []string {
	template := podTemplateOf(e.APIObject)
	if template == nil || b.podSecurity.templateWarning("", template, b.podSecurity.namespace(e.GetNamespace())) == "" {
		return warnings
	}
	isRepeated := func(warning string) bool { return strings.HasPrefix(warning, "would violate PodSecurity") }
	return slices.DeleteFunc(slices.Clone(warnings), isRepeated)
}

// validate checks the edit of a workload or a pod. A changed workload also gets a dry run if that is possible,
// and the result then has the object that the cluster's API server returned.
func (c *change) validate(b *Baseline, e edit) (edit, error) {
	if err := e.check(); err != nil {
		return edit{}, err
	}
	if b.dryRun == nil || cluster.KindOf(e.APIObject) == cluster.KindPod || !e.changesBehavior() {
		return e, nil
	}
	name := cluster.RefOf(e.APIObject).RelativeTo(b.namespace)
	admitted, warnings, err := b.dryRun(e.APIObject, e.live != nil)
	c.dryRuns.addWarnings(name, b.withoutOwnWarnings(e, warnings))
	if refused, isRefusal := errors.AsType[*RefusedError](err); isRefusal {
		// A quota that is full now may not be once the manifests are applied, and the simulation counts it.
		kind, isBuiltIn := newRefusal(refused.Error()).cause()
		if isBuiltIn && kind == cluster.KindResourceQuota && c.hasManifestOf(kind.String()) {
			e.dryRunPassed = true
			return e, nil
		}
		return edit{}, e.source.Explain(refused.Cause)
	}
	if _, noVerdict := errors.AsType[*NoVerdictError](err); noVerdict {
		c.dryRuns.failedWorkloads.add(name, err)
		return e, nil
	}
	if err != nil {
		return edit{}, e.source.Explain(err)
	}
	e.APIObject = admitted
	e.dryRunPassed = true
	return e, nil
}

// hasManifestOf reports whether a manifest has one of the kinds.
func (c *change) hasManifestOf(kinds ...string) bool {
	return slices.ContainsFunc(c.scenario.Manifests, func(source manifest.Object) bool {
		return slices.Contains(kinds, source.GroupVersionKind().Kind)
	})
}

// finishDryRuns sends a pod of each changed template in a dry run, and warns of what all the dry runs have shown.
func (c *change) finishDryRuns(b *Baseline) error {
	if b.dryRun == nil {
		return nil
	}
	if err := c.dryRunPods(b); err != nil {
		return err
	}
	warnOfFailure := func(format string, failed failedDryRuns) {
		if len(failed.names) > 0 {
			c.warnings = append(c.warnings, Remark{Code: NoDryRun, Message: fmt.Sprintf(format, text.List(failed.names), failed.cause)})
		}
	}
	warnOfFailure("the API server has not validated %s, because a dry run failed: %v", c.dryRuns.failedWorkloads)
	warnOfFailure("the API server has not seen a pod of %s, because a dry run failed: %v", c.dryRuns.failedPods)
	for _, warning := range c.dryRuns.warnings {
		message := fmt.Sprintf("the API server says of %s: %s", text.List(warning.names), strings.TrimRight(warning.message, ". "))
		c.warnings = append(c.warnings, Remark{Code: ServerWarning, Message: message})
	}
	return nil
}
