package simnode

import (
	"maps"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/nodedeclaredfeatures/features/restartallcontainers"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

const (
	leaseSeconds         = 40
	kubeletRenewInterval = 10 * time.Second
)

var healthyConditions = [...]corev1.NodeCondition{
	{Type: corev1.NodeMemoryPressure, Status: corev1.ConditionFalse, Reason: "KubeletHasSufficientMemory", Message: "kubelet has sufficient memory available"},
	{Type: corev1.NodeDiskPressure, Status: corev1.ConditionFalse, Reason: "KubeletHasNoDiskPressure", Message: "kubelet has no disk pressure"},
	{Type: corev1.NodePIDPressure, Status: corev1.ConditionFalse, Reason: "KubeletHasSufficientPID", Message: "kubelet has sufficient PID available"},
	{Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady", Message: "simulated by Muster: no containers run here"},
}

func nodeAddress(node *corev1.Node) string {
	for _, address := range node.Status.Addresses {
		if address.Type == corev1.NodeInternalIP {
			return address.Address
		}
	}
	return ""
}

func (c *Controller) reconcileNode(d *effect.Decision, node *corev1.Node, now time.Time) {
	if status := c.missingStatus(node, now); len(status.NodeConditions) > 0 || len(status.Fields) > 0 {
		d.Status = new(effect.PatchStatus(node, status))
	}
	d.RequeueAt, d.Periodic = now.Add(c.renewInterval), true
	switch lease := c.view.Leases.Get(corev1.NamespaceNodeLease, node.Name); {
	case lease == nil:
		d.Then(effect.Create(newLease(node, now)))
	case lease.Spec.RenewTime == nil || !lease.Spec.RenewTime.Add(c.renewInterval).After(now):
		d.Then(effect.SetFields(lease, effect.LeaseRenewTime.To(new(metav1.NewMicroTime(now)))))
	default:
		d.RequeueAt = effect.Earliest(d.RequeueAt, lease.Spec.RenewTime.Add(c.renewInterval))
	}
}

// missingStatus fills in what the node lacks. A condition that someone has set to
// true or false stays so, which lets a test put a node under pressure.
func (c *Controller) missingStatus(node *corev1.Node, now time.Time) effect.Changes {
	var status effect.Changes
	for _, healthy := range healthyConditions {
		if old := cluster.NodeCondition(node, healthy.Type); old == nil || old.Status == corev1.ConditionUnknown {
			healthy.LastHeartbeatTime, healthy.LastTransitionTime = metav1.NewTime(now), metav1.NewTime(now)
			status.NodeConditions = append(status.NodeConditions, healthy)
		}
	}
	if len(node.Status.Allocatable) == 0 {
		capacity := corev1.ResourceList{}
		maps.Copy(capacity, node.Status.Capacity)
		maps.Copy(capacity, DefaultCapacity())
		status.Fields = append(status.Fields, effect.NodeCapacity.To(capacity), effect.NodeAllocatable.To(DefaultCapacity()))
	}
	if nodeAddress(node) == "" {
		addresses := []corev1.NodeAddress{
			{Type: corev1.NodeInternalIP, Address: c.addresses.forNode(node)},
			{Type: corev1.NodeHostName, Address: node.Name},
		}
		for _, address := range node.Status.Addresses {
			if address.Type != corev1.NodeInternalIP && address.Type != corev1.NodeHostName {
				addresses = append(addresses, address)
			}
		}
		features := []string{restartallcontainers.RestartAllContainersOnContainerExits}
		status.Fields = append(status.Fields, effect.NodeAddresses.To(addresses), effect.NodeDeclaredFeatures.To(features))
	}
	return status
}

func newLease(node *corev1.Node, now time.Time) *coordinationv1.Lease {
	return &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{
			Name: node.Name, Namespace: corev1.NamespaceNodeLease,
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}},
		},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity: &node.Name, LeaseDurationSeconds: new(int32(leaseSeconds)), RenewTime: new(metav1.NewMicroTime(now)),
		},
	}
}

// Ready gives a node the conditions of a healthy one, and returns it.
func Ready(node *corev1.Node, now time.Time) *corev1.Node {
	for _, healthy := range healthyConditions {
		healthy.LastHeartbeatTime, healthy.LastTransitionTime = metav1.NewTime(now), metav1.NewTime(now)
		node.Status.Conditions = append(node.Status.Conditions, healthy)
	}
	return node
}
