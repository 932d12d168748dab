package plan

import (
	"fmt"
	"slices"

	"github.com/muster-k8s/muster/internal/core/text"
)

// addWarnings puts the warnings about downtime and preemption ahead of those about the input.
func (r *Report) addWarnings() {
	var warnings []Remark
	if message := r.downtimeWarning(); message != "" {
		warnings = append(warnings, Remark{Downtime, message})
	}
	if message := r.preemptionWarning(); message != "" {
		warnings = append(warnings, Remark{Preemption, message})
	}
	if message := r.allowedDowntimeWarning(); message != "" {
		warnings = append(warnings, Remark{AllowedDowntime, message})
	}
	r.Warnings = slices.Insert(r.Warnings, 0, warnings...)
}

func (r *Report) downtimeWarning() string {
	var names []string
	for _, w := range r.Workloads {
		if w.hasUnwantedDowntime() {
			names = append(names, r.nameOf(w.ref))
		}
	}
	if len(names) == 0 {
		return ""
	}
	return text.List(names) + text.Plural(len(names), " drops", " drop") + " to no available pod"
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
