package plan

import (
	"fmt"
	"slices"

	"github.com/muster-k8s/muster/internal/analysis/layout"
	"github.com/muster-k8s/muster/internal/core/text"
)

// remarkAbout returns a remark about one object, whose name is the first operand of the format.
func remarkAbout(subject string, code RemarkCode, format string, args ...any) Remark {
	return Remark{Code: code, Message: fmt.Sprintf(format, slices.Insert(args, 0, any(subject))...), subject: subject}
}

func (c *change) warn(code RemarkCode, format string, args ...any) {
	c.warnings = append(c.warnings, Remark{Code: code, Message: fmt.Sprintf(format, args...)})
}

func (c *change) warnAbout(subject string, code RemarkCode, format string, args ...any) {
	c.warnings = append(c.warnings, remarkAbout(subject, code, format, args...))
}

// addWarnings puts the warnings about downtime and preemption ahead of those about the input.
func (r *Report) addWarnings() {
	warnings := r.downtimeWarnings()
	if message := r.preemptionWarning(); message != "" {
		warnings = append(warnings, Remark{Code: Preemption, Message: message})
	}
	if message := r.allowedDowntimeWarning(); message != "" {
		warnings = append(warnings, Remark{Code: AllowedDowntime, Message: message})
	}
	r.Warnings = slices.Insert(r.Warnings, 0, warnings...)
}

// removal is what took a ready pod away. It completes the warning of a workload's downtime.
type removal string

const (
	removedByNodeLoss   removal = ", because a node is lost"
	removedWithNode     removal = ", because its node is deleted with the pod still on it"
	removedByDrain      removal = ", because no disruption budget holds the drain back"
	removedByPreemption removal = ", because of preemption"
	removedByRollout    removal = ", because the rollout removes old pods before new ones are available"
)

// downtimeWarnings returns one warning for each cause.
func (r *Report) downtimeWarnings() (warnings []Remark) {
	down := slices.DeleteFunc(slices.Clone(r.Workloads), func(w *Workload) bool { return !w.hasUnwantedDowntime() })
	for _, group := range layout.GroupBy(down, func(w *Workload) removal { return w.downtimeCause }) {
		var names []string
		for _, w := range group {
			names = append(names, r.nameOf(w.ref))
		}
		message := text.ListUpTo(shownWorkloads, names) + text.Plural(len(names), " drops", " drop") + " to no available pod"
		warnings = append(warnings, Remark{Code: Downtime, Message: message + string(group[0].downtimeCause)})
	}
	return warnings
}

func (r *Report) preemptionWarning() string {
	var owners []string
	victims := 0
	for _, w := range r.Workloads {
		if w.Preempted > 0 {
			owners = append(owners, r.nameOf(w.ref))
			victims += w.Preempted
		}
	}
	if victims == 0 {
		return ""
	}
	subject := text.Plural(victims, "1 pod is", fmt.Sprint(victims, " pods are"))
	return fmt.Sprintf("%s preempted, of %s", subject, text.List(owners))
}
