package plan

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/text"
)

// validate checks the edit of a workload or a pod. A changed workload also gets a dry run if that is possible,
// and the result then has the object that the cluster's API server returned.
func (c *change) validate(b *Baseline, e edit) (edit, error) {
	if err := e.check(); err != nil {
		return edit{}, err
	}
	if b.dryRun == nil || cluster.KindOf(e.APIObject) == cluster.KindPod || !e.changesBehavior() {
		return e, nil
	}
	admitted, err := b.dryRun(e.APIObject, e.live != nil)
	if _, noVerdict := errors.AsType[*NoVerdictError](err); noVerdict {
		c.noDryRun = append(c.noDryRun, cluster.RefOf(e.APIObject).RelativeTo(b.namespace))
		c.noDryRunCause = cmp.Or(c.noDryRunCause, err)
		return e, nil
	}
	if err != nil {
		return edit{}, e.source.Explain(err)
	}
	e.APIObject = admitted
	e.dryRunPassed = true
	return e, nil
}

func (c *change) warnNoDryRun() {
	if len(c.noDryRun) > 0 {
		message := fmt.Sprintf("the API server has not validated %s, because a dry run failed: %v",
			text.List(c.noDryRun), c.noDryRunCause)
		c.warnings = append(c.warnings, Remark{NoDryRun, message})
	}
}
