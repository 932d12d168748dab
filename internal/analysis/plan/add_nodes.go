package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-k8s/muster/internal/controller/simnode"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// addNodes creates ready nodes that resemble a node in the snapshot, and returns their names.
func (s *simulation) addNodes(template *corev1.Node, count int) (names []string, err error) {
	for range count {
		node := simnode.MarkReady(emptyNodeLike(template), s.sim.Now())
		node.Name = s.nextNodeName()
		metav1.SetMetaDataLabel(&node.ObjectMeta, corev1.LabelHostname, node.Name)
		if err := s.copyCSINode(template.Name, node.Name); err != nil {
			return nil, err
		}
		if err := s.sim.API.Put(node); err != nil {
			return nil, err
		}
		names = append(names, node.Name)
	}
	return names, nil
}

// nextNodeName returns the next of new-node-1, new-node-2 and so on that no node has.
func (s *simulation) nextNodeName() string {
	for {
		s.addedNodes++
		name := fmt.Sprint("new-node-", s.addedNodes)
		if s.get(cluster.NodeRef(name)) == nil {
			return name
		}
	}
}

// copyCSINode gives a new node the CSI drivers and volume limits of a node in the snapshot, if that has any.
func (s *simulation) copyCSINode(from, to string) error {
	original, found := s.baseline.start.Get(cluster.Ref{Kind: cluster.KindCSINode, Name: from}).(*storagev1.CSINode)
	if !found {
		return nil
	}
	return s.sim.API.Put(&storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: to}, Spec: original.Spec})
}

// emptyNodeLike returns a node with the size, labels and lasting taints of another, and no name or conditions.
func emptyNodeLike(template *corev1.Node) *corev1.Node {
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Labels: maps.Clone(template.Labels)},
		Spec:       corev1.NodeSpec{Taints: slices.DeleteFunc(slices.Clone(template.Spec.Taints), isTransientTaint)},
		Status: corev1.NodeStatus{
			Capacity:         template.Status.Capacity,
			Allocatable:      template.Status.Allocatable,
			DeclaredFeatures: template.Status.DeclaredFeatures,
		},
	}
	delete(node.Labels, corev1.LabelHostname)
	return node
}

// isTransientTaint reports whether a taint describes the current condition of one node, rather than its pool.
func isTransientTaint(taint corev1.Taint) bool {
	return strings.HasPrefix(taint.Key, "node.kubernetes.io/") || taint.Key == "ToBeDeletedByClusterAutoscaler"
}
