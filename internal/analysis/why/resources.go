package why

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster-k8s/muster/internal/controller/scheduling"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// fullNode is a node with too few resources for a pod.
type fullNode struct {
	name      string
	shortages []scheduling.Shortage
	// deficit is the sum of the missing amounts, each as a fraction of the pod's request.
	deficit float64
}

// closestToFitting sorts the nodes by how little they lack.
func closestToFitting(group rejectedNodes) []fullNode {
	nodes := make([]fullNode, len(group.nodes))
	for i, node := range group.nodes {
		nodes[i] = fullNode{name: node.Object.Name, shortages: node.Cause.(scheduling.InsufficientResources).Shortages}
		for _, s := range nodes[i].shortages {
			nodes[i].deficit += float64(s.Requested-s.Free) / float64(s.Requested)
		}
	}
	slices.SortFunc(nodes, func(a, b fullNode) int {
		return cmp.Or(cmp.Compare(a.deficit, b.deficit), cmp.Compare(a.name, b.name))
	})
	return nodes
}

// describeShortages names the nodes that come closest to fitting the pod, and what each one lacks. The message and
// the fixes are about the closest node.
func describeShortages(group rejectedNodes, pod *cluster.Pod) *Finding {
	nodes := closestToFitting(group)
	closest := nodes[0]

	var requests []string
	for _, s := range closest.shortages {
		if s.Resource != corev1.ResourcePods {
			requests = append(requests, formatWithResource(s.Resource, s.Requested))
		}
	}
	message := group.subjectOf("has", "have") + " too little room"
	if len(requests) > 0 {
		message += " for the " + strings.Join(requests, " and ") + " that it requests"
	}

	finding := stuck(NoRoom, message, shortageFixes(closest.shortages, pod)...)
	for _, node := range nodes[:min(len(nodes), maxCauses)] {
		phrases := make([]string, len(node.shortages))
		for i, s := range node.shortages {
			phrases[i] = formatShortage(s)
		}
		finding.Notes = append(finding.Notes, node.name+" "+strings.Join(phrases, ", and "))
	}
	return finding
}

func shortageFixes(shortages []scheduling.Shortage, pod *cluster.Pod) []string {
	makeRoom := addNode
	var lowerRequests []string
	for _, s := range shortages {
		if s.Requested > s.Allocatable {
			makeRoom = "add a node with more " + string(s.Resource)
		}
		if s.Free > 0 {
			lowerRequests = append(lowerRequests, fmt.Sprintf("its %s request to %s", s.Resource, formatAmount(s.Resource, s.Free)))
		}
	}
	if pod.PinnedTo != "" {
		// Another node would not help a pod that can run on only one, such as a DaemonSet's.
		makeRoom = "give it a priorityClassName, so that it preempts other pods there"
	}
	// Smaller requests help only if the node has some of every scarce resource left.
	if len(lowerRequests) < len(shortages) {
		return []string{makeRoom}
	}
	return []string{makeRoom, "lower " + strings.Join(lowerRequests, " and ")}
}

// formatShortage returns a phrase whose subject is the node.
func formatShortage(s scheduling.Shortage) string {
	if s.Resource == corev1.ResourcePods {
		return fmt.Sprintf("is at its limit of %d pods", s.Allocatable)
	}
	if s.Allocatable == 0 {
		return "has no " + string(s.Resource)
	}
	missing := formatWithResource(s.Resource, s.Requested-s.Free)
	return fmt.Sprintf("lacks %s, with %s free of %s",
		missing, formatAmount(s.Resource, s.Free), formatAmount(s.Resource, s.Allocatable))
}

// formatAmount returns an amount as a Kubernetes quantity. CPU is given in thousandths. Sizes above 1Mi are rounded
// down to whole mebibytes, to keep them readable.
func formatAmount(name corev1.ResourceName, amount int64) string {
	const mebibyte = 1 << 20
	switch name {
	case corev1.ResourceCPU:
		return resource.NewMilliQuantity(amount, resource.DecimalSI).String()
	case corev1.ResourceMemory, corev1.ResourceEphemeralStorage:
		if amount > mebibyte {
			amount -= amount % mebibyte
		}
		return resource.NewQuantity(amount, resource.BinarySI).String()
	default:
		return fmt.Sprint(amount)
	}
}

// formatWithResource returns an amount followed by the resource's name, as in "2 CPU" or "1Gi of memory".
func formatWithResource(name corev1.ResourceName, amount int64) string {
	quantity := formatAmount(name, amount)
	switch name {
	case corev1.ResourceCPU:
		return quantity + " CPU"
	case corev1.ResourceMemory, corev1.ResourceEphemeralStorage:
		return quantity + " of " + string(name)
	default:
		return quantity + " " + string(name)
	}
}
