package schedulingtest

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	gpu       corev1.ResourceName = "example.com/gpu"
	hugePages corev1.ResourceName = "hugepages-2Mi"
	csiDriver                     = "disks.example.com"

	claimsPerNamespace = 8
)

func (c *Random) quantity(choices ...string) resource.Quantity {
	return resource.MustParse(oneOf(c, choices...))
}

func appLabel(app string) map[string]string { return map[string]string{"app": app} }

func (c *Random) putNode(name string) *corev1.Node {
	node := c.node(name)
	c.put(node)
	driver := storagev1.CSINodeDriver{
		Name: csiDriver, NodeID: name, Allocatable: &storagev1.VolumeNodeResources{Count: new(oneOf[int32](c, 1, 2, 8))},
	}
	c.put(&storagev1.CSINode{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       storagev1.CSINodeSpec{Drivers: []storagev1.CSINodeDriver{driver}},
	})
	return node
}

func (c *Random) node(name string) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"size": fmt.Sprint(c.rand.IntN(4))}}}
	if c.chance(97) {
		node.Labels[corev1.LabelHostname] = name
	}
	if c.chance(90) {
		node.Labels[corev1.LabelTopologyZone] = oneOf(c, zones...)
	}
	if c.chance(70) {
		node.Labels["rack"] = fmt.Sprint(c.rand.IntN(6))
	}
	node.Spec.Unschedulable = c.chance(5)
	node.Spec.Taints = someOf(c, 30, func() corev1.Taint {
		return corev1.Taint{Key: oneOf(c, "spot", "team"), Value: oneOf(c, "x", "y"), Effect: c.taintEffect()}
	})
	node.Status.Allocatable = corev1.ResourceList{
		corev1.ResourceCPU:              c.quantity("2", "3900m", "8"),
		corev1.ResourceMemory:           c.quantity("3Gi", "7500Mi", "32Gi"),
		corev1.ResourcePods:             c.quantity("4", "110", "110"),
		corev1.ResourceEphemeralStorage: c.quantity("10Gi", "100Gi"),
	}
	if c.chance(40) {
		node.Status.Allocatable[gpu] = c.quantity("1", "4")
		node.Status.Allocatable[hugePages] = c.quantity("0", "64Mi")
	}
	for i, image := range images {
		if c.chance(30) {
			size := int64(50+700*i) << 20
			node.Status.Images = append(node.Status.Images, corev1.ContainerImage{Names: []string{image}, SizeBytes: size})
		}
	}
	if c.chance(60) {
		node.Status.DeclaredFeatures = []string{"RestartAllContainersOnContainerExits"}
	}
	return node
}

func (c *Random) taintEffect() corev1.TaintEffect {
	return oneOf(c,
		corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute,
		corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectPreferNoSchedule,
	)
}

func (c *Random) putNamespace(name string) {
	c.put(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"team": oneOf(c, "x", "y")}}})
}

func (c *Random) putService(namespace string) {
	c.put(&corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: oneOf(c, "front", "back")},
		Spec:       corev1.ServiceSpec{Selector: oneOf(c, nil, appLabel(oneOf(c, apps...)), map[string]string{"version": "1"})},
	})
}

func replicaSetFor(namespace, app string) *appsv1.ReplicaSet {
	return &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: app, UID: types.UID(namespace + "-" + app)},
		Spec:       appsv1.ReplicaSetSpec{Selector: &metav1.LabelSelector{MatchLabels: appLabel(app)}},
	}
}

func (c *Random) putReplicaSet(namespace, app string) { c.put(replicaSetFor(namespace, app)) }

func (c *Random) putDisruptionBudget(namespace, app string) {
	c.put(&policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: app},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: appLabel(app)}},
		Status:     policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: oneOf[int32](c, 0, 1, 100, 100)},
	})
}

// putStorage adds a StorageClass with static volumes, a StorageClass with dynamic provisioning, and claims on
// both.
func (c *Random) putStorage() {
	waitForConsumer := new(storagev1.VolumeBindingWaitForFirstConsumer)
	c.put(&storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: "static"}, Provisioner: "kubernetes.io/no-provisioner", VolumeBindingMode: waitForConsumer,
	})
	dynamic := &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: "dynamic"}, Provisioner: csiDriver, VolumeBindingMode: waitForConsumer,
	}
	if c.chance(30) {
		dynamic.AllowedTopologies = []corev1.TopologySelectorTerm{{
			MatchLabelExpressions: []corev1.TopologySelectorLabelRequirement{{Key: corev1.LabelTopologyZone, Values: zones[:2]}},
		}}
	}
	c.put(dynamic)
	c.put(&storagev1.CSIDriver{
		ObjectMeta: metav1.ObjectMeta{Name: csiDriver},
		Spec:       storagev1.CSIDriverSpec{StorageCapacity: new(c.chance(70))},
	})
	for _, zone := range zones {
		c.putCapacity(zone)
	}
	for i := range 5 {
		c.putUnboundVolume(i)
	}
	for _, namespace := range namespaces {
		// The last claim is missing at first, so that some pods name a claim that does not exist.
		for i := range claimsPerNamespace - 1 {
			c.putClaim(namespace, i)
		}
	}
}

func (c *Random) changeStorage() {
	switch c.rand.IntN(3) {
	case 0:
		c.putCapacity(oneOf(c, zones...))
	case 1:
		c.putUnboundVolume(c.rand.IntN(5))
	default:
		c.putClaim(oneOf(c, namespaces...), c.rand.IntN(claimsPerNamespace))
	}
}

func (c *Random) putCapacity(zone string) {
	c.put(&storagev1.CSIStorageCapacity{
		ObjectMeta:       metav1.ObjectMeta{Namespace: namespaces[0], Name: zone},
		StorageClassName: "dynamic",
		Capacity:         new(c.quantity("3Gi", "20Gi", "50Gi")),
		NodeTopology:     &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelTopologyZone: zone}},
	})
}

func (c *Random) volume(name string, size resource.Quantity) *corev1.PersistentVolume {
	pv := &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PersistentVolumeSpec{
			StorageClassName: "static",
			Capacity:         corev1.ResourceList{corev1.ResourceStorage: size},
			AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce, corev1.ReadWriteOncePod},
			PersistentVolumeSource: corev1.PersistentVolumeSource{
				CSI: &corev1.CSIPersistentVolumeSource{Driver: csiDriver, VolumeHandle: name},
			},
		},
		Status: corev1.PersistentVolumeStatus{Phase: corev1.VolumeAvailable},
	}
	if c.chance(60) {
		inZone := corev1.NodeSelectorRequirement{
			Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: []string{oneOf(c, zones...)},
		}
		pv.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{inZone}}},
		}}
	} else if c.chance(70) {
		pv.Labels = map[string]string{corev1.LabelTopologyZone: oneOf(c, "a", "b", "a__c")}
	}
	return pv
}

// putUnboundVolume gives each volume a different size, because stock chooses among equal volumes at random.
func (c *Random) putUnboundVolume(number int) {
	pv := c.volume(fmt.Sprint("spare-", number), *resource.NewQuantity(int64(2+3*number)<<30, resource.BinarySI))
	if c.chance(c.localVolumes) {
		onNode := corev1.NodeSelectorRequirement{
			Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{oneOf(c, c.nodes...).Name},
		}
		if pv.Spec.NodeAffinity == nil {
			pv.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{
				Required: &corev1.NodeSelector{NodeSelectorTerms: make([]corev1.NodeSelectorTerm, 1)},
			}
		}
		term := &pv.Spec.NodeAffinity.Required.NodeSelectorTerms[0]
		term.MatchExpressions = append(term.MatchExpressions, onNode)
	}
	c.put(pv)
}

// claimName includes the namespace, because stock's preemption confuses claims of the same name in different
// namespaces.
func claimName(namespace string, number int) string { return fmt.Sprint(namespace, "-", number) }

func (c *Random) putClaim(namespace string, number int) {
	name := claimName(namespace, number)
	mode := corev1.ReadWriteOnce
	if number%4 == 0 {
		mode = corev1.ReadWriteOncePod
	}
	size := *resource.NewQuantity(int64(1+number)<<30, resource.BinarySI)
	claim := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID(namespace + name)},
		Spec: corev1.PersistentVolumeClaimSpec{
			StorageClassName: new(oneOf(c, "static", "dynamic")),
			AccessModes:      []corev1.PersistentVolumeAccessMode{mode},
			Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: size}},
		},
		Status: corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimPending},
	}
	if c.chance(45) {
		pv := c.volume(c.uniqueName("volume"), size)
		pv.Spec.ClaimRef = &corev1.ObjectReference{Namespace: namespace, Name: name, UID: "earlier"}
		pv.Status.Phase = corev1.VolumeBound
		c.put(pv)
		claim.Annotations = map[string]string{"pv.kubernetes.io/bind-completed": "yes"}
		claim.Spec.VolumeName = pv.Name
		claim.Status.Phase = corev1.ClaimBound
	}
	c.put(claim)
}
