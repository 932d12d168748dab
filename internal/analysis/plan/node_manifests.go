package plan

import (
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/muster-k8s/muster/internal/controller/simnode"
)

// completeNodeManifests makes each new node in the manifests what it would be once its kubelet had registered it.
func (c *change) completeNodeManifests(b *Baseline) error {
	for _, e := range c.edits {
		node, isNode := e.APIObject.(*corev1.Node)
		if !isNode || e.live != nil {
			continue
		}
		// A merge drops the status, as an apply does, so the size is read from the manifest itself.
		var declared corev1.Node
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(e.source.Object, &declared); err != nil {
			return e.source.FieldError("status", err)
		}
		if err := setNodeSize(node, &declared.Status); err != nil {
			return e.source.FieldError("status", err)
		}
		addKubeletLabels(node, b.nodes)
		simnode.MarkReady(node, b.start.Taken)
	}
	return nil
}

// setNodeSize gives a node the declared resources. Each is allocatable in full, unless the manifest says otherwise.
func setNodeSize(node *corev1.Node, declared *corev1.NodeStatus) error {
	allocatable := corev1.ResourceList{corev1.ResourcePods: simnode.DefaultCapacity()[corev1.ResourcePods]}
	maps.Copy(allocatable, declared.Capacity)
	maps.Copy(allocatable, declared.Allocatable)
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
		if amount := allocatable[name]; amount.Sign() <= 0 {
			return fmt.Errorf("it has no %s, so a plan cannot tell what fits on it; set status.capacity.%[1]s above zero", name)
		}
	}
	capacity := maps.Clone(allocatable)
	maps.Copy(capacity, declared.Capacity)
	node.Status = corev1.NodeStatus{Capacity: capacity, Allocatable: allocatable, DeclaredFeatures: declared.DeclaredFeatures}
	return nil
}

// addKubeletLabels adds the labels that every kubelet sets, where the node lacks them. The operating system and the
// architecture are known only if all the cluster's nodes have the same.
func addKubeletLabels(node *corev1.Node, others []*corev1.Node) {
	labels := map[string]string{
		corev1.LabelHostname:   node.Name,
		corev1.LabelOSStable:   commonLabel(others, corev1.LabelOSStable),
		corev1.LabelArchStable: commonLabel(others, corev1.LabelArchStable),
	}
	for key, value := range labels {
		if value != "" && !metav1.HasLabel(node.ObjectMeta, key) {
			metav1.SetMetaDataLabel(&node.ObjectMeta, key, value)
		}
	}
}

// commonLabel returns the value that a label has on all the nodes, or "" if they differ.
func commonLabel(nodes []*corev1.Node, key string) (value string) {
	for i, node := range nodes {
		if i > 0 && node.Labels[key] != value {
			return ""
		}
		value = node.Labels[key]
	}
	return value
}

// manifestNodes returns the nodes that the manifests create, in order.
func (c *change) manifestNodes() (nodes []*corev1.Node) {
	for _, e := range c.edits {
		if node, isNode := e.APIObject.(*corev1.Node); isNode && e.live == nil {
			nodes = append(nodes, node)
		}
	}
	return nodes
}
