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

// defaultDeadline is that of a Deployment, for the kinds that have none of their own.
const defaultDeadline = 10 * time.Minute

// Policy is what a workload's annotations ask for.
type Policy struct {
	// Given is whether it has any key with the prefix, right or wrong.
	Given    bool
	Steps    Steps
	Rollback bool
	// Deadline is zero for none.
	Deadline time.Duration
	// ConfigError names the first thing that is wrong, if anything is.
	ConfigError string
}

// PolicyOf reads the policy of a Deployment, StatefulSet or DaemonSet. The spec comes from its workload.Adapter.
func PolicyOf(object cluster.APIObject, spec workload.Spec) Policy {
	p := Policy{Deadline: deadlineOf(&spec)}
	annotations := object.GetAnnotations()
	for _, key := range policyKeys(annotations) {
		p.Given = true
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
		p.Given = true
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

// IsPolicyKey reports whether a label or annotation is meant for rollouts.
func IsPolicyKey(key string) bool {
	return len(key) >= len(PolicyPrefix) && strings.EqualFold(key[:len(PolicyPrefix)], PolicyPrefix)
}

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

// parseAnnotation takes in one annotation, and returns what is wrong with it.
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
