package why

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-k8s/muster/internal/controller/scheduling"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

const addNode = "add a node"

// describeCategory words why the nodes of one category reject the pod. If the wording names the rule that failed,
// nodes that fail different rules get a finding each. The category notSelected has describeNoSelectedNode instead.
func (e *Explainer) describeCategory(category filterCategory, pod *cluster.Pod, group rejectedNodes) []*Finding {
	var findings []*Finding
	for _, part := range group.splitByRule() {
		findings = append(findings, e.describeRejection(category, pod, part))
	}
	return findings
}

// failedRule is the part of a failure that a finding states about all of its nodes.
type failedRule struct {
	cause scheduling.Cause
	// reason stands in for the cause of a filter that reports none.
	reason string
}

func ruleOf(node rejectedNode) failedRule {
	switch cause := node.Cause.(type) {
	case nil:
		return failedRule{reason: node.Reasons[0]}
	case scheduling.PodAntiAffinityConflict:
		return failedRule{cause: scheduling.PodAntiAffinityConflict{Terms: termsToReport(cause)}}
	case scheduling.PodAffinityUnmet, scheduling.TopologySpreadViolation, scheduling.HostPortConflict,
		scheduling.VolumeNodeAffinityConflict, scheduling.VolumeUnavailable:
		return failedRule{cause: cause}
	default:
		// One finding sums up the rest, such as taints and resources, however much the nodes differ.
		return failedRule{}
	}
}

// describeRejection words one finding, about nodes that have the same category and the same failedRule.
func (e *Explainer) describeRejection(category filterCategory, pod *cluster.Pod, group rejectedNodes) *Finding {
	first := group.nodes[0]
	switch category {
	case tainted:
		return describeTaints(group)
	case volumeConflict:
		return describeVolumeConflict(group)
	case nodeIsDown:
		if len(group.nodes) == 1 {
			return e.nodeDown(first.Object)
		}
		return stuck(NodeDown, group.subjectOf("is down", "are down"), "bring them back")
	case cordoned:
		return stuck(Cordoned, group.subjectOf("is cordoned", "are cordoned"), "uncordon "+first.Object.Name)
	case antiAffinityConflict:
		return describeAntiAffinity(group, first.Cause.(scheduling.PodAntiAffinityConflict))
	case existingAntiAffinityConflict:
		return describeExistingAntiAffinity(group, first.Cause.(scheduling.ExistingAntiAffinityConflict))
	case affinityUnmet:
		return describeAffinity(group, first.Cause.(scheduling.PodAffinityUnmet))
	case spreadViolated:
		return describeSpread(group, first.Cause.(scheduling.TopologySpreadViolation))
	case hostPortConflict:
		return describeHostPorts(group, first.Cause.(scheduling.HostPortConflict))
	case insufficientResources:
		return describeShortages(group, pod)
	default:
		return stuck(Unschedulable, group.subjectOf("is", "are")+" ruled out: "+first.Reasons[0])
	}
}

// termsToReport returns the failed terms that have one topologyKey. It prefers any other key to the hostname,
// because adding a node does not help while the whole zone is forbidden.
func termsToReport(cause scheduling.PodAntiAffinityConflict) []corev1.PodAffinityTerm {
	key := corev1.LabelHostname
	for _, term := range cause.Terms {
		if term.TopologyKey != corev1.LabelHostname {
			key = term.TopologyKey
			break
		}
	}
	return slices.DeleteFunc(slices.Clone(cause.Terms), func(term corev1.PodAffinityTerm) bool { return term.TopologyKey != key })
}

func describeAntiAffinity(group rejectedNodes, cause scheduling.PodAntiAffinityConflict) *Finding {
	terms := termsToReport(cause)
	key := terms[0].TopologyKey
	selectors := joinSelectors(terms, " or ")
	if key == corev1.LabelHostname {
		message := fmt.Sprintf("%s a pod with %s, which its anti-affinity forbids",
			group.subjectOf("already runs", "already run"), selectors)
		return stuck(PodAntiAffinity, message, addNode)
	}
	message := fmt.Sprintf("%s a %s with a pod that has %s, which its anti-affinity forbids",
		group.subjectOf("shares", "share"), key, selectors)
	return stuck(PodAntiAffinity, message, addNode+" in another "+key, "make the anti-affinity preferred")
}

func describeExistingAntiAffinity(group rejectedNodes, cause scheduling.ExistingAntiAffinityConflict) *Finding {
	message := group.subjectOf("runs or is near", "run or are near") + " a pod whose own anti-affinity forbids it"
	if cause.Pod != "" {
		message += ", such as " + cause.Pod
	}
	return stuck(PodAntiAffinity, message, addNode)
}

func describeAffinity(group rejectedNodes, cause scheduling.PodAffinityUnmet) *Finding {
	nodesLack := group.subjectOf("lacks", "lack")
	if cause.MissingLabel {
		message := nodesLack + " the label " + cause.TopologyKey + ", which its affinity has as a topologyKey"
		return stuck(PodAffinity, message, "correct the topologyKey", "label the nodes")
	}
	message := fmt.Sprintf("%s a pod with %s in the same %s, which its affinity requires",
		nodesLack, joinSelectors(cause.Terms, " and "), cause.TopologyKey)
	return stuck(PodAffinity, message, "start such a pod", "correct the affinity")
}

func joinSelectors(terms []corev1.PodAffinityTerm, conjunction string) string {
	var selectors []string
	for _, term := range terms {
		selectors = append(selectors, metav1.FormatLabelSelector(term.LabelSelector))
	}
	return strings.Join(slices.Compact(selectors), conjunction)
}

func describeSpread(group rejectedNodes, cause scheduling.TopologySpreadViolation) *Finding {
	if cause.MissingLabel != "" {
		message := group.subjectOf("lacks", "lack") + " the label " + cause.MissingLabel + ", over which it must be spread"
		return stuck(TopologySpread, message, "correct the topologyKey", "label the nodes")
	}
	var limits []string
	for _, constraint := range cause.Exceeded {
		limit := fmt.Sprintf("%s past maxSkew %d", constraint.TopologyKey, constraint.MaxSkew)
		if constraint.MinDomains != nil {
			limit += fmt.Sprintf(" with minDomains %d", *constraint.MinDomains)
		}
		limits = append(limits, limit)
	}
	message := group.subjectOf("would take", "would take") + " its spread over " + strings.Join(limits, " and over ")
	return stuck(TopologySpread, message, "set whenUnsatisfiable to ScheduleAnyway")
}

func describeHostPorts(group rejectedNodes, cause scheduling.HostPortConflict) *Finding {
	var ports []string
	for _, port := range cause.Ports {
		ports = append(ports, fmt.Sprint(port))
	}
	return stuck(HostPort, group.subjectOf("has", "have")+" a pod on host port "+strings.Join(ports, " or ")+" already", addNode)
}
