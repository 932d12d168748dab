package rollout

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// The annotations with which a workload asks for more than stock's rollout.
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
		problem := p.parseAnnotation(key, annotations[key], &spec)
		p.Given = true
		p.ConfigError = cmp.Or(p.ConfigError, problem)
	}
	if len(p.Steps) > 0 && spec.Strategy != "" && spec.Strategy != workload.RollingUpdate {
		p.ConfigError = cmp.Or(p.ConfigError, fmt.Sprintf("%s needs the strategy %s, not %s", StepsAnnotation, workload.RollingUpdate, spec.Strategy))
	}
	for _, place := range [...]struct {
		name string
		keys map[string]string
	}{
		{"a label", object.GetLabels()},
		{"an annotation of the pod template", spec.Template.Annotations},
		{"a label of the pod template", spec.Template.Labels},
	} {
		for _, key := range policyKeys(place.keys) {
			p.Given = true
			p.ConfigError = cmp.Or(p.ConfigError, fmt.Sprintf("%s is %s, and belongs in the %s's own metadata.annotations", key, place.name, cluster.KindOf(object)))
		}
	}
	return p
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

func policyKeys(all map[string]string) []string {
	var keys []string
	for key := range maps.Keys(all) {
		if IsPolicyKey(key) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// parseAnnotation takes in one annotation, and returns what is wrong with it.
func (p *Policy) parseAnnotation(key, value string, spec *workload.Spec) (mistake string) {
	word := strings.ToLower(strings.TrimSpace(value))
	switch {
	case key == StepsAnnotation:
		var err error
		if p.Steps, err = ParseSteps(value); err != nil {
			return key + ": " + err.Error()
		}
	case key == OnFailureAnnotation:
		if p.Rollback = word == "rollback"; !p.Rollback && word != "hold" {
			return fmt.Sprintf("%s is %s, and must be rollback or hold", key, quote(value))
		}
	case key == DeadlineAnnotation && spec.HasDeadlineField:
		return key + " is for StatefulSets and DaemonSets; a Deployment has spec.progressDeadlineSeconds"
	case key == DeadlineAnnotation:
		if _, err := strconv.Atoi(word); err == nil {
			word += "s"
		}
		deadline, err := time.ParseDuration(word)
		if err != nil || deadline <= 0 {
			return fmt.Sprintf("%s is %s, and must be a duration such as 90s or 10m", key, quote(value))
		}
		p.Deadline = deadline
	default:
		return fmt.Sprintf("%s is unknown; the keys are %s, %s and %s", key, StepsAnnotation, OnFailureAnnotation, DeadlineAnnotation)
	}
	return ""
}
