package why

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/muster-k8s/muster/internal/controller/workload"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/text"
	"github.com/muster-k8s/muster/scheduler"
)

const addNode = "add a node"

func (e *Explainer) describeHurdle(h hurdle, pod *cluster.Pod, c crowd) *Finding {
	spec, first := pod.Spec(), c.nodes[0].Object
	switch h {
	case reserved:
		return taints(spec, c)
	case farFromVolume:
		return e.farFromVolume(pod, c)
	case down:
		if len(c.nodes) == 1 {
			return e.nodeDown(first)
		}
		return stuck(NodeDown, c.say("is down", "are down"), "bring them back")
	case cordoned:
		return stuck(Cordoned, c.say("is cordoned", "are cordoned"), "uncordon "+first.Name)
	case repelled:
		terms := spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
		if key := terms[0].TopologyKey; key != corev1.LabelHostname {
			text := fmt.Sprintf(" a %s with a pod that has %s, which its anti-affinity forbids", key, selectorsOf(terms, " or "))
			return stuck(PodAntiAffinity, c.say("shares", "share")+text, addNode+" in another "+key, "make the anti-affinity preferred")
		}
		return stuck(PodAntiAffinity, c.say("already runs", "already run")+" a pod with "+selectorsOf(terms, " or ")+", which its anti-affinity forbids", addNode)
	case objectedTo:
		return stuck(PodAntiAffinity, c.say("runs or is near", "run or are near")+" a pod whose own anti-affinity forbids it"+objector(pod, c.nodes[0]), addNode)
	case unaccompanied:
		terms := spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
		text := fmt.Sprintf(" a pod with %s in the same %s, which its affinity requires", selectorsOf(terms, " and "), terms[0].TopologyKey)
		return stuck(PodAffinity, c.say("lacks", "lack")+text, "start such a pod", "correct the affinity")
	case skewed:
		return spread(spec, c)
	case portTaken:
		var ports []string
		for _, port := range pod.Shape.HostPorts {
			ports = append(ports, fmt.Sprint(port.HostPort))
		}
		return stuck(HostPort, c.say("has", "have")+" a pod on host port "+strings.Join(ports, " or ")+" already", addNode)
	case full:
		return room(pod, c)
	default:
		return stuck(Unschedulable, c.say("is ruled out: ", "are ruled out: ")+c.reason)
	}
}

func selectorsOf(terms []corev1.PodAffinityTerm, conjunction string) string {
	var texts []string
	for _, term := range terms {
		texts = append(texts, metav1.FormatLabelSelector(term.LabelSelector))
	}
	return strings.Join(slices.Compact(texts), conjunction)
}

// objector names a pod of the node that has an anti-affinity against this one, if there is such.
func objector(pod *cluster.Pod, node *scheduler.Node) string {
	for _, resident := range node.Pods {
		affinity := resident.Shape.Pod.Spec.Affinity
		if affinity == nil || affinity.PodAntiAffinity == nil {
			continue
		}
		for _, term := range affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
			if workload.Selects[*cluster.Pod](workload.Selector(term.LabelSelector))(pod) {
				return ", such as " + resident.Name
			}
		}
	}
	return ""
}

func spread(spec *corev1.PodSpec, c crowd) *Finding {
	var limits []string
	for _, constraint := range spec.TopologySpreadConstraints {
		if constraint.WhenUnsatisfiable != corev1.DoNotSchedule {
			continue
		}
		if _, labelled := c.nodes[0].Object.Labels[constraint.TopologyKey]; !labelled {
			return stuck(TopologySpread, c.say("lacks", "lack")+" the label "+constraint.TopologyKey+", over which it must be spread", "correct the topologyKey", "label the nodes")
		}
		limit := fmt.Sprintf("%s past maxSkew %d", constraint.TopologyKey, constraint.MaxSkew)
		if constraint.MinDomains != nil {
			limit += fmt.Sprintf(" with minDomains %d", *constraint.MinDomains)
		}
		limits = append(limits, limit)
	}
	return stuck(TopologySpread, c.say("would take", "would take")+" its spread over "+strings.Join(limits, " or over "), "set whenUnsatisfiable to ScheduleAnyway")
}

// untolerated returns the taints that keep a pod off a node.
func untolerated(spec *corev1.PodSpec, node *corev1.Node) []corev1.Taint {
	return slices.DeleteFunc(slices.Clone(node.Spec.Taints), func(taint corev1.Taint) bool { return !cluster.Repels([]corev1.Taint{taint}, spec.Tolerations) })
}

// foreignTaints leaves out those that only reflect a node's health or its cordon.
func foreignTaints(spec *corev1.PodSpec, node *corev1.Node) []corev1.Taint {
	return slices.DeleteFunc(untolerated(spec, node), func(taint corev1.Taint) bool { return strings.HasPrefix(taint.Key, "node.kubernetes.io/") })
}

func taints(spec *corev1.PodSpec, c crowd) *Finding {
	found := map[string]bool{}
	for _, node := range c.nodes {
		these := foreignTaints(spec, node.Object)
		if len(these) == 0 {
			these = untolerated(spec, node.Object)
		}
		for _, taint := range these {
			found[taint.ToString()] = true
		}
	}
	names := slices.Sorted(maps.Keys(found))
	return stuck(Taint, c.say("has", "have")+text.Plural(len(names), " the taint ", " one of the taints ")+text.List(names)+", which it does not tolerate",
		"add a toleration", addNode+" without that")
}

// noNodeSelected says which part of a pod's choice of nodes finds none.
func (e *Explainer) noNodeSelected(spec *corev1.PodSpec) *Finding {
	var wanted []string
	for _, key := range slices.Sorted(maps.Keys(spec.NodeSelector)) {
		values := map[string]bool{}
		for _, node := range e.View.Nodes.In("") {
			if value, labelled := node.Labels[key]; labelled {
				values[value] = true
			}
		}
		if wanted = append(wanted, key+"="+spec.NodeSelector[key]); values[spec.NodeSelector[key]] {
			continue
		}
		message := "no node has the label " + wanted[len(wanted)-1] + ", which its nodeSelector asks for"
		if len(values) > 0 {
			message += "; they have " + text.List(slices.Sorted(maps.Keys(values)))
		}
		return stuck(NodeSelector, message, "correct the nodeSelector", addNode+" with that label")
	}
	if affinity := spec.Affinity; affinity != nil && affinity.NodeAffinity != nil && affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		wanted = append(wanted, describeNodeSelector(affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution))
	}
	return stuck(NodeSelector, "no node has "+strings.Join(wanted, " and ")+", as its nodeSelector or affinity requires", "correct that", "add such a node")
}

func describeNodeSelector(selector *corev1.NodeSelector) string {
	var terms []string
	for _, term := range selector.NodeSelectorTerms {
		var parts []string
		for _, r := range slices.Concat(term.MatchExpressions, term.MatchFields) {
			if r.Operator == corev1.NodeSelectorOpIn && len(r.Values) == 1 {
				parts = append(parts, r.Key+"="+r.Values[0])
			} else {
				parts = append(parts, strings.TrimSuffix(fmt.Sprintf("%s %s (%s)", r.Key, r.Operator, strings.Join(r.Values, ", ")), " ()"))
			}
		}
		terms = append(terms, strings.Join(parts, " and "))
	}
	return strings.Join(terms, " or ")
}

// unsuited explains a DaemonSet whose template has no node.
func (e *Explainer) unsuited(set *appsv1.DaemonSet) []*Finding {
	spec, nodes := &set.Spec.Template.Spec, e.View.Nodes.All()
	selected := crowd{total: len(nodes)}
	for _, node := range nodes {
		if matches, _ := nodeaffinity.NewRequiredNodeAffinity(spec.NodeSelector, spec.Affinity).Match(node); matches {
			selected.nodes = append(selected.nodes, &scheduler.Node{Object: node})
		}
	}
	switch selected.usable = len(selected.nodes); {
	case len(nodes) == 0:
		return nil
	case selected.usable == 0:
		return []*Finding{e.noNodeSelected(spec)}
	}
	return []*Finding{taints(spec, selected)}
}
