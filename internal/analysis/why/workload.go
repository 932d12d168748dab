package why

import (
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-k8s/muster/internal/analysis/status"
	"github.com/muster-k8s/muster/internal/controller/rollout"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
	"github.com/muster-k8s/muster/internal/core/text"
)

func (e *Explainer) explainWorkload(report *status.Report, causes []*Finding) Explanation {
	object := report.Object
	if object.GetDeletionTimestamp() != nil {
		return newExplanation(report.Ref, "it is being deleted", append(causes, e.explainDeletion(object))...)
	}
	causes = e.withRolloutCauses(report, causes)
	if report.Outcome != status.Complete {
		causes = e.withControllerCause(object, causes)
	}
	switch state := worstState(causes...); {
	case report.Outcome == status.Failed && state < Stuck:
		causes = append(causes, stuck(Held, report.Text).because(e.unknownCause(object)))
	case report.Outcome == status.Running && state == Fine:
		causes = append(causes, progressing(Starting, report.Text))
	}
	return newExplanation(report.Ref, summarize(report), causes...)
}

func summarize(report *status.Report) string {
	c := report.Counts
	var old []string
	pods := 0
	for _, revision := range report.Revisions[min(1, len(report.Revisions)):] {
		if revision.Pods > 0 {
			old, pods = append(old, fmt.Sprint(revision.Number)), pods+revision.Pods
		}
	}
	if pods == 0 || report.Outcome == status.Complete {
		return fmt.Sprintf("%d of %s %s available", c.Available, text.Count(c.Wanted, "pod"), text.Plural(c.Wanted, "is", "are"))
	}
	return fmt.Sprintf("%d of %s still %s %s %s", pods, text.Count(max(int(c.Wanted), pods), "pod"), text.Plural(pods, "runs", "run"),
		text.Plural(len(old), "revision", "revisions"), text.List(old))
}

// withRolloutCauses adds what the rollout's own state has to say to the findings about its pods.
func (e *Explainer) withRolloutCauses(report *status.Report, pods []*Finding) []*Finding {
	ref := report.Ref
	if report.SpecPaused && report.Outcome != status.Complete {
		pods = append(pods, &Finding{Code: Paused, Text: "spec.paused is set", state: Waiting, fixes: []string{"run " + e.command("kubectl rollout resume", ref)}})
	}
	if report.Policy.Given && !e.ManagedBy.Manages(report.Object) {
		return append(pods, &Finding{Code: StepsIgnored, Text: e.ManagedBy.WhyUnmanaged(report.Object)})
	}
	if report.Unobserved {
		return pods
	}
	return e.withPhaseCause(report, pods)
}

// withPhaseCause adds the finding for the rollout's phase. A hold has the findings about the pods as its causes.
func (e *Explainer) withPhaseCause(report *status.Report, pods []*Finding) []*Finding {
	current := &report.Status
	switch current.Phase {
	case rollout.Misconfigured:
		return append(pods, stuck(BadSteps, current.Message, "correct the annotation"))
	case rollout.Aborted:
		return append(pods, stuck(Aborted, fmt.Sprintf("revision %d was aborted: %s", current.Revision, current.Failure.Detail),
			"revert the template at its source", "run "+e.command("muster rollout retry", report.Ref)))
	case rollout.Failing:
		held := stuck(Held, current.Message).because(pods...)
		if current.CanReturn {
			held.lastFixes = []string{"return to the stable revision with " + e.command("muster rollout abort", report.Ref)}
		}
		return []*Finding{held}
	case rollout.AwaitingPromote:
		promote := `run "` + report.NextCommand(e.Flags(report.Ref)) + `"`
		paused := &Finding{Code: Paused, Text: current.Message, state: Waiting, since: current.Step.PausedAt, fixes: []string{promote}}
		return append(pods, paused)
	case rollout.AwaitingTime:
		return append(pods, progressing(Paused, current.Message))
	default:
		if current.ConfigError == "" {
			return pods
		}
		message := "its next release will be held: " + current.ConfigError
		return append(pods, &Finding{Code: BadSteps, Text: message, fixes: []string{"correct the annotation"}})
	}
}

// withControllerCause blames the controller, if nothing else is to blame and it has work that it is not doing.
func (e *Explainer) withControllerCause(object cluster.APIObject, causes []*Finding) []*Finding {
	causes = new(Finding).because(causes...).Causes
	if worstState(causes...) >= Waiting {
		return causes
	}
	d := e.decide(object)
	if len(d.Stages) == 0 {
		return causes
	}
	if refusal := e.lastWarning(object, "FailedCreate", "ReplicaSetCreateError"); refusal != nil && hasCreate(&d) {
		return append(causes, explainRefusedCreate("its controller may not create what it needs", refusal.Message, time.Time{}))
	}
	write := d.Stages[0][0]
	idle := progressing(ControllerIdle, fmt.Sprintf("its controller has yet to %s a %s", write.Verb, write.Ref.Kind))
	if len(causes) == 0 && !e.recent(e.lastChange(object)) {
		idle.state, idle.fixes = Stuck, []string{fmt.Sprintf("check that a %s controller is running, and read its log", cluster.KindOf(object))}
	}
	return append(causes, idle)
}

func hasCreate(d *effect.Decision) bool {
	return slices.ContainsFunc(slices.Concat(d.Stages...), func(w effect.Write) bool { return w.Verb == effect.VerbCreate })
}

// lastChange is when anyone last wrote to the object, as far as the server remembers.
func (e *Explainer) lastChange(object cluster.Object) time.Time {
	last := object.GetCreationTimestamp().Time
	if whole := e.Details.Whole(cluster.RefOf(object)); whole != nil {
		for _, entry := range whole.GetManagedFields() {
			if entry.Time != nil && entry.Time.After(last) {
				last = entry.Time.Time
			}
		}
	}
	return last
}

// explainDeletion returns what keeps an object that was deleted from going, or nil.
func (e *Explainer) explainDeletion(object cluster.APIObject) *Finding {
	if object.GetDeletionTimestamp() == nil {
		return nil
	}
	finalizers := slices.DeleteFunc(slices.Clone(object.GetFinalizers()), func(name string) bool {
		return name == metav1.FinalizerDeleteDependents || name == metav1.FinalizerOrphanDependents
	})
	if len(finalizers) == 0 {
		return progressing(Terminating, "it waits for the garbage collector to deal with its dependents")
	}
	f := stuck(Finalizer,
		fmt.Sprintf("the %s %s %s not been removed", text.Plural(len(finalizers), "finalizer", "finalizers"),
			strings.Join(finalizers, ", "), text.Plural(len(finalizers), "has", "have")),
		"check the controller that set "+finalizers[0], "remove that finalizer by hand if the controller is gone for good")
	f.since = object.GetDeletionTimestamp().Time
	return f
}
