package why

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/scheduler"
)

const addNode = "add a node"

// describeCategory words why the nodes reject the pod. The category notSelected has describeNodeSelection instead.
func (e *Explainer) describeCategory(category filterCategory, pod *cluster.Pod, group rejectedNodes) *Finding {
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
		return describeAntiAffinity(group, pod.Spec())
	case existingAntiAffinityConflict:
		return describeExistingAntiAffinity(group, pod)
	case affinityUnmet:
		return describeAffinity(group, pod.Spec())
	case spreadViolated:
		return describeSpread(group, pod.Spec())
	case hostPortConflict:
		return describeHostPorts(group, pod)
	case insufficientResources:
		return describeShortages(group, pod)
	default:
		return stuck(Unschedulable, group.subjectOf("is", "are")+" ruled out: "+first.Reasons[0])
	}
}

func describeAntiAffinity(group rejectedNodes, spec *corev1.PodSpec) *Finding {
	terms := spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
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

func describeExistingAntiAffinity(group rejectedNodes, pod *cluster.Pod) *Finding {
	message := group.subjectOf("runs or is near", "run or are near") + " a pod whose own anti-affinity forbids it"
	if name := podWithAntiAffinityTo(pod, group.nodes[0].Node); name != "" {
		message += ", such as " + name
	}
	return stuck(PodAntiAffinity, message, addNode)
}

// podWithAntiAffinityTo returns the name of a pod on the node whose anti-affinity selects the given pod, or "".
func podWithAntiAffinityTo(pod *cluster.Pod, node *scheduler.Node) string {
	for _, resident := range node.Pods {
		affinity := resident.Shape.Pod.Spec.Affinity
		if affinity == nil || affinity.PodAntiAffinity == nil {
			continue
		}
		for _, term := range affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
			if workload.Selects[*cluster.Pod](workload.Selector(term.LabelSelector))(pod) {
				return resident.Name
			}
		}
	}
	return ""
}

func describeAffinity(group rejectedNodes, spec *corev1.PodSpec) *Finding {
	terms := spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	message := fmt.Sprintf("%s a pod with %s in the same %s, which its affinity requires",
		group.subjectOf("lacks", "lack"), joinSelectors(terms, " and "), terms[0].TopologyKey)
	return stuck(PodAffinity, message, "start such a pod", "correct the affinity")
}

func joinSelectors(terms []corev1.PodAffinityTerm, conjunction string) string {
	var selectors []string
	for _, term := range terms {
		selectors = append(selectors, metav1.FormatLabelSelector(term.LabelSelector))
	}
	return strings.Join(slices.Compact(selectors), conjunction)
}

func describeSpread(group rejectedNodes, spec *corev1.PodSpec) *Finding {
	var limits []string
	for _, constraint := range spec.TopologySpreadConstraints {
		if constraint.WhenUnsatisfiable != corev1.DoNotSchedule {
			continue
		}
		if _, labelled := group.nodes[0].Object.Labels[constraint.TopologyKey]; !labelled {
			message := group.subjectOf("lacks", "lack") + " the label " + constraint.TopologyKey + ", over which it must be spread"
			return stuck(TopologySpread, message, "correct the topologyKey", "label the nodes")
		}
		limit := fmt.Sprintf("%s past maxSkew %d", constraint.TopologyKey, constraint.MaxSkew)
		if constraint.MinDomains != nil {
			limit += fmt.Sprintf(" with minDomains %d", *constraint.MinDomains)
		}
		limits = append(limits, limit)
	}
	message := group.subjectOf("would take", "would take") + " its spread over " + strings.Join(limits, " or over ")
	return stuck(TopologySpread, message, "set whenUnsatisfiable to ScheduleAnyway")
}

func describeHostPorts(group rejectedNodes, pod *cluster.Pod) *Finding {
	var ports []string
	for _, port := range pod.Shape.HostPorts {
		ports = append(ports, fmt.Sprint(port.HostPort))
	}
	return stuck(HostPort, group.subjectOf("has", "have")+" a pod on host port "+strings.Join(ports, " or ")+" already", addNode)
}
