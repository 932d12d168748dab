package why

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
)

var (
	// refusalPreamble matches what a controller and the API server put before the reason for a refusal.
	refusalPreamble = regexp.MustCompile(`^.*?(is forbidden: |Error creating: |failed error: )+(\S+ "[^"]*" is forbidden: )?`)
	// exceededQuota matches a refusal by the ResourceQuota admission plugin.
	exceededQuota = regexp.MustCompile(`exceeded quota: (\S+), requested: (\S+), used: (\S+), limited: (\S+)`)
	// podSecurityRefusal matches a refusal by the PodSecurity admission plugin: the level, and then the violations.
	podSecurityRefusal = regexp.MustCompile(`^(violates PodSecurity "[^"]*"): (.*)`)
	// invalidPod matches the start of a refusal by validation. The name of the pod differs with each attempt.
	invalidPod = regexp.MustCompile(`^Pod "[^"]*" is invalid: `)
)

// refusalFixes recognises a refusal by a part of its message, because an event or a condition keeps nothing else
// of the API server's error. The first match wins. A fix may use the groups of its pattern, as in $1.
var refusalFixes = []struct {
	pattern *regexp.Regexp
	fix     string
}{
	{regexp.MustCompile(`failed calling webhook`), "bring that webhook's server back"},
	{regexp.MustCompile(`failed quota: .*must specify`), "give every container those requests and limits"},
	{regexp.MustCompile(`serviceaccount "([^"]+)" not found`), "create the service account $1, or correct serviceAccountName"},
	{regexp.MustCompile(`no PriorityClass with name`), "create that PriorityClass"},
	{regexp.MustCompile(`value of priority `), "remove priority from the template, since its PriorityClass sets that"},
	{regexp.MustCompile(`value of PreemptionPolicy `), "remove preemptionPolicy from the template, since its class sets that"},
	{regexp.MustCompile(`RuntimeClass "([^"]+)" not found`), "create the RuntimeClass $1, or correct runtimeClassName"},
	{regexp.MustCompile(`pod rejected: .*Overhead`), "remove overhead from the template, since its RuntimeClass sets that"},
	{regexp.MustCompile(`runtimeClass\.scheduling\.nodeSelector\[([^]]+)]`),
		"remove $1 from the template's nodeSelector, or use another RuntimeClass"},
	{regexp.MustCompile(`usage per|limit to request ratio`), "bring the template's resources within the namespace's LimitRange"},
	{regexp.MustCompile(`because it is being terminated`), "wait until the namespace is gone, and then create it again"},
	{regexp.MustCompile(`metadata\.labels: Invalid value: "[^"]*": must be no more than 63`),
		"give the workload a shorter name, since its controller puts the name in a label"},
	{regexp.MustCompile(`[cC]ontainers\[\d+]\.resources\.requests: .* less than or equal to (\S+) limit`),
		"give the container a $1 limit of at least its request, in place of the default of the namespace's LimitRange"},
}

// explainRefusedCreate returns a finding with the given message, and with one cause: the API server's reason for
// refusing a create. The refusal is the message of the event or the condition that reported it.
func explainRefusedCreate(message, refusal string, since time.Time) *Finding {
	cause := describeRefusal(refusalPreamble.ReplaceAllString(refusal, ""))
	finding := stuck(cause.Code, message).because(cause)
	finding.since = since
	return finding
}

// latestRefusal returns the reason for which a ReplicaSet's pods are refused at the end of a simulation. The
// ReplicaFailure condition keeps the first reason, although the planned change may have mended that one.
func (e *Explainer) latestRefusal(rs *appsv1.ReplicaSet, first string) string {
	if !e.Final {
		return first
	}
	fixesFor := func(refusal string) []string {
		return describeRefusal(refusalPreamble.ReplaceAllString(refusal, "")).fixes
	}
	if event := e.lastWarning(rs, "FailedCreate"); event != nil && !slices.Equal(fixesFor(event.Message), fixesFor(first)) {
		return event.Message
	}
	return first
}

func describeRefusal(reason string) *Finding {
	if match := exceededQuota.FindStringSubmatch(reason); match != nil {
		quota := match[1]
		message := fmt.Sprintf("one more needs %s, and the quota %s has %s in use of %s", match[2], quota, match[3], match[4])
		finding := stuck(QuotaExceeded, message, "raise the quota "+quota)
		if strings.Contains(match[2], "count/replicasets.apps") {
			finding.fixes = append(finding.fixes, "delete the ReplicaSets of old revisions")
		}
		return finding
	}
	const refuses = "the API server refuses: "
	if match := podSecurityRefusal.FindStringSubmatch(reason); match != nil {
		finding := stuck(AdmissionRefused, refuses+match[1],
			"change the template as those lines say", "lower the namespace's label pod-security.kubernetes.io/enforce")
		finding.Notes = splitViolations(match[2])
		return finding
	}
	return stuck(AdmissionRefused, refuses+invalidPod.ReplaceAllString(reason, "the pod is invalid: "), fixForRefusal(reason))
}

// splitViolations splits Pod Security's list of violations, each of which ends with its details in parentheses.
func splitViolations(list string) []string {
	violations := strings.SplitAfter(list, "), ")
	for i, violation := range violations {
		violations[i] = strings.TrimSuffix(violation, ", ")
	}
	return violations
}

func fixForRefusal(reason string) string {
	for _, known := range refusalFixes {
		if groups := known.pattern.FindStringSubmatchIndex(reason); groups != nil {
			return string(known.pattern.ExpandString(nil, known.fix, reason, groups))
		}
	}
	return "change the template so that it is admitted"
}
