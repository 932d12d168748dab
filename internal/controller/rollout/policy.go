package rollout

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// The annotations with which a user configures a workload's rollouts.
const (
	PolicyPrefix        = "muster.dev/"
	StepsAnnotation     = PolicyPrefix + "steps"
	OnFailureAnnotation = PolicyPrefix + "on-failure"
	DeadlineAnnotation  = PolicyPrefix + "progress-deadline"
)

// defaultDeadline is the progress deadline of StatefulSets and DaemonSets. It matches the default of a
// Deployment's progressDeadlineSeconds.
const defaultDeadline = 10 * time.Minute

// Policy is the rollout configuration in a workload's annotations.
type Policy struct {
	// Annotated is set if the workload has any muster.dev/ key, even an invalid or misplaced one.
	Annotated bool
	// Steps is nil if the annotation is absent or cannot be parsed.
	Steps Steps
	// Rollback is set if a failure aborts the rollout, instead of holding it.
	Rollback bool
	// Deadline is the progress deadline, or zero if there is none.
	Deadline time.Duration
	// ConfigError describes the first error in the configuration, or is "" if there is none.
	ConfigError string
}

// PolicyOf reads the policy of a Deployment, StatefulSet or DaemonSet. The spec comes from its workload.Adapter.
func PolicyOf(object cluster.APIObject, spec workload.Spec) Policy {
	p := Policy{Deadline: deadlineOf(&spec)}
	annotations := object.GetAnnotations()
	for _, key := range policyKeys(annotations) {
		p.Annotated = true
		if err := p.parseAnnotation(key, annotations[key], &spec); err != nil {
			p.addError(err.Error())
		}
	}
	if len(p.Steps) > 0 && spec.Strategy != "" && spec.Strategy != workload.RollingUpdate {
		p.addError(fmt.Sprintf("%s needs the strategy %s, not %s", StepsAnnotation, workload.RollingUpdate, spec.Strategy))
	}
	p.rejectMisplacedKeys(object, "a label", object.GetLabels())
	p.rejectMisplacedKeys(object, "an annotation of the pod template", spec.Template.Annotations)
	p.rejectMisplacedKeys(object, "a label of the pod template", spec.Template.Labels)
	return p
}

// addError sets ConfigError, unless an earlier error has set it.
func (p *Policy) addError(message string) { p.ConfigError = cmp.Or(p.ConfigError, message) }

// rejectMisplacedKeys makes an error of any muster.dev/ key among the entries. Ignoring the key would update every
// pod of a workload whose author expects canaries.
func (p *Policy) rejectMisplacedKeys(object cluster.APIObject, place string, entries map[string]string) {
	for _, key := range policyKeys(entries) {
		p.Annotated = true
		p.addError(fmt.Sprintf("%s is %s, and belongs in the %s's own metadata.annotations", key, place, cluster.KindOf(object)))
	}
}

// deadlineOf returns the deadline that applies without DeadlineAnnotation, or zero for none.
func deadlineOf(spec *workload.Spec) time.Duration {
	if !spec.HasDeadlineField {
		return defaultDeadline
	}
	// Stock takes the largest progressDeadlineSeconds to mean that there is no deadline.
	seconds := ptr.Deref(spec.ProgressDeadlineSeconds, math.MaxInt32)
	if seconds == math.MaxInt32 {
		return 0
	}
	return time.Duration(seconds) * time.Second
}

// IsPolicyKey reports whether a label or annotation is meant for rollouts. It ignores case, so that a key in the
// wrong case is reported as unknown.
func IsPolicyKey(key string) bool {
	return len(key) >= len(PolicyPrefix) && strings.EqualFold(key[:len(PolicyPrefix)], PolicyPrefix)
}

// policyKeys returns the muster.dev/ keys in sorted order, so that the first error is always the same one.
func policyKeys(entries map[string]string) []string {
	var keys []string
	for key := range entries {
		if IsPolicyKey(key) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// parseAnnotation sets the field that one annotation configures. The error is a message for the user.
func (p *Policy) parseAnnotation(key, value string, spec *workload.Spec) error {
	normalized := strings.ToLower(strings.TrimSpace(value))
	switch key {
	case StepsAnnotation:
		steps, err := ParseSteps(value)
		if err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
		p.Steps = steps
	case OnFailureAnnotation:
		if normalized != "rollback" && normalized != "hold" {
			return fmt.Errorf("%s is %s, and must be rollback or hold", key, quote(value))
		}
		p.Rollback = normalized == "rollback"
	case DeadlineAnnotation:
		if spec.HasDeadlineField {
			return fmt.Errorf("%s is for StatefulSets and DaemonSets; a Deployment has spec.progressDeadlineSeconds", key)
		}
		// A bare number is in seconds, as progressDeadlineSeconds is.
		if _, err := strconv.Atoi(normalized); err == nil {
			normalized += "s"
		}
		deadline, err := time.ParseDuration(normalized)
		if err != nil || deadline <= 0 {
			return fmt.Errorf("%s is %s, and must be a duration such as 90s or 10m", key, quote(value))
		}
		p.Deadline = deadline
	default:
		return fmt.Errorf("%s is unknown; the keys are %s, %s and %s",
			key, StepsAnnotation, OnFailureAnnotation, DeadlineAnnotation)
	}
	return nil
}
