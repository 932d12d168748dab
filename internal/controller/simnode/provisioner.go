package simnode

import (
	"hash/fnv"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/controller"
	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// volumeDriver is the name of both the CSI driver and the provisioner of simulated volumes.
const volumeDriver = "sim.muster.dev"

// DefaultStorageClass returns a new copy of the StorageClass that a local cluster starts with.
func DefaultStorageClass() *storagev1.StorageClass {
	return &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{
			Name:        "standard",
			Annotations: map[string]string{"storageclass.kubernetes.io/is-default-class": "true"},
		},
		Provisioner:       volumeDriver,
		VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
	}
}

// Provisioner performs dynamic provisioning for every StorageClass, whichever provisioner the class names. Its
// volumes belong to a zone and store no data. The PersistentVolume controller binds them to their claims.
type Provisioner struct {
	view                      *cluster.View
	simulatedNodes, realNodes int
	// standIn is true if NewStandInProvisioner made the provisioner.
	standIn       bool
	unboundClaims map[cluster.Ref]bool
	// unattached has, for each StorageClass with such volumes, the source of one that is not CSI and needs no attach.
	unattached map[string]corev1.PersistentVolumeSource
}

// NewProvisioner returns a provisioner that creates volumes only while the cluster has nodes and all of them are
// simulated, so that a real pod is not given a simulated volume.
func NewProvisioner(view *cluster.View) *Provisioner {
	return &Provisioner{
		view:          view,
		unboundClaims: map[cluster.Ref]bool{},
		unattached:    map[string]corev1.PersistentVolumeSource{},
	}
}

// NewStandInProvisioner returns a provisioner for a simulation of an existing cluster. It creates volumes whether
// or not the nodes are simulated.
func NewStandInProvisioner(view *cluster.View) *Provisioner {
	p := NewProvisioner(view)
	p.standIn = true
	return p
}

// Inherit implements controller.Heir.
func (p *Provisioner) Inherit(original controller.Controller) {
	from := original.(*Provisioner)
	p.simulatedNodes = from.simulatedNodes
	p.realNodes = from.realNodes
	maps.Copy(p.unboundClaims, from.unboundClaims)
	maps.Copy(p.unattached, from.unattached)
}

// Name implements controller.Controller.
func (*Provisioner) Name() string { return volumeDriver }

// Watches implements controller.Controller.
func (*Provisioner) Watches() []cluster.Kind {
	return []cluster.Kind{cluster.KindNode, cluster.KindClaim, cluster.KindVolume, cluster.KindStorageClass, cluster.KindCSIDriver}
}

func (p *Provisioner) mayProvision() bool {
	onlySimulatedNodes := p.simulatedNodes > 0 && p.realNodes == 0
	return p.standIn || onlySimulatedNodes
}

// Observe implements controller.Controller.
func (p *Provisioner) Observe(change cluster.Change, queue *effect.Queue) {
	switch change.Kind {
	case cluster.KindClaim:
		_, claim := cluster.Versions[*corev1.PersistentVolumeClaim](change)
		if claim != nil && claim.Spec.VolumeName == "" {
			p.unboundClaims[change.Ref()] = true
		} else {
			delete(p.unboundClaims, change.Ref())
		}
		queue.Add(change.Ref())
	case cluster.KindVolume:
		p.learnSource(change.Latest().(*corev1.PersistentVolume))
		queue.Add(change.Ref())
	case cluster.KindNode:
		old, node := cluster.Versions[*corev1.Node](change)
		p.countNode(old, -1)
		p.countNode(node, 1)
		if old == nil || node == nil || !maps.Equal(old.Labels, node.Labels) {
			p.enqueueUnboundClaims(queue)
		}
	default:
		p.enqueueUnboundClaims(queue)
	}
}

func (p *Provisioner) enqueueUnboundClaims(queue *effect.Queue) {
	if !p.mayProvision() {
		return
	}
	for _, claim := range slices.SortedFunc(maps.Keys(p.unboundClaims), cluster.Ref.Compare) {
		queue.Add(claim)
	}
}

func (p *Provisioner) countNode(node *corev1.Node, delta int) {
	if IsSimulated(node) {
		p.simulatedNodes += delta
	} else if node != nil {
		p.realNodes += delta
	}
}

// Decide implements controller.Controller.
func (p *Provisioner) Decide(key cluster.Ref, _ controller.Input) effect.Decision {
	var d effect.Decision
	switch object := p.view.Get(key).(type) {
	case *corev1.PersistentVolumeClaim:
		if p.mayProvision() && object.Spec.VolumeName == "" && object.DeletionTimestamp == nil {
			p.provision(&d, object)
		}
	case *corev1.PersistentVolume:
		if shouldReclaim(object) {
			d.Then(effect.Delete(object))
		}
	}
	return d
}

// shouldReclaim reports whether the volume is a released simulated volume with the reclaim policy Delete.
func shouldReclaim(pv *corev1.PersistentVolume) bool {
	return pv.Annotations[volume.AnnDynamicallyProvisioned] == volumeDriver &&
		pv.DeletionTimestamp == nil &&
		pv.Status.Phase == corev1.VolumeReleased &&
		pv.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete
}

// provision creates a volume for an unbound claim, as soon as the volume's zone is known.
func (p *Provisioner) provision(d *effect.Decision, claim *corev1.PersistentVolumeClaim) {
	class := p.view.StorageClasses.Get("", volume.GetPersistentVolumeClaimClass(claim))
	name := "pvc-" + string(claim.UID)
	if class == nil || !cluster.Provisions(class) || p.view.Volumes.Get("", name) != nil {
		return
	}

	selectedNode := claim.Annotations[volume.AnnSelectedNode]
	node := p.view.Node(selectedNode)
	if node == nil && selectedNode != "" {
		// The node that the scheduler selected does not exist. Removing the annotation asks it to select another.
		d.Then(effect.Annotate(claim, effect.MapChanges{volume.AnnSelectedNode: nil}))
		return
	}
	if node == nil && !cluster.WaitsForConsumer(class) && !p.hasMatchingVolume(claim) {
		node = p.nodeForImmediateBinding(claim, class)
	}
	if node == nil {
		return
	}

	zone := zoneOf(node)
	if p.standIn && slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteMany) {
		// A stand-in predicts what a real provisioner would do, and real ReadWriteMany volumes are seldom zonal.
		zone = ""
	}
	succeeded := effect.Normal(claim, "ProvisioningSucceeded", "Provisioned simulated volume "+name)
	failed := effect.Warning(claim, "ProvisioningFailed", "Failed to provision a simulated volume: ")
	pv := newVolume(name, claim, class, zone)
	pv.Spec.PersistentVolumeSource = p.sourceFor(name, class)
	d.Then(effect.Create(pv).WithEvents(succeeded, failed))
}

// hasMatchingVolume reports whether the PersistentVolume controller can bind the claim to an existing volume.
func (p *Provisioner) hasMatchingVolume(claim *corev1.PersistentVolumeClaim) bool {
	const delayBinding, matchVolumeAttributesClass = false, true
	existing, _ := volume.FindMatchingVolume(claim, p.view.Volumes.In(""), nil, nil, delayBinding, matchVolumeAttributesClass)
	return existing != nil && volume.CheckAccessModes(claim, existing)
}

func zoneOf(node *corev1.Node) string { return node.Labels[corev1.LabelTopologyZone] }

// nodeForImmediateBinding chooses the zone for a claim whose volumeBindingMode is Immediate, and returns a node in
// that zone. It returns nil if the class's allowedTopologies match no node.
func (p *Provisioner) nodeForImmediateBinding(claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass) *corev1.Node {
	nodes := slices.DeleteFunc(p.view.Nodes.All(), func(node *corev1.Node) bool { return !cluster.AllowsTopology(class, node) })
	slices.SortStableFunc(nodes, func(a, b *corev1.Node) int { return strings.Compare(zoneOf(a), zoneOf(b)) })
	onePerZone := slices.CompactFunc(nodes, func(a, b *corev1.Node) bool { return zoneOf(a) == zoneOf(b) })
	if len(onePerZone) == 0 {
		return nil
	}
	return onePerZone[ordinalOrHash(claim.Name)%uint64(len(onePerZone))]
}

// ordinalOrHash returns the number at the end of a claim's name, or a hash of the name if there is none. The name of
// a StatefulSet's claim ends in its pod's ordinal, so the pods are spread across the zones, and all the claims of one
// pod get the same zone.
func ordinalOrHash(claimName string) uint64 {
	suffix := claimName[strings.LastIndexByte(claimName, '-')+1:]
	if ordinal, err := strconv.ParseUint(suffix, 10, 32); err == nil {
		return ordinal
	}
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(claimName))
	return uint64(hash.Sum32())
}

// newVolume returns a volume without a source, which is reserved for the claim. If the zone is "", any node can use it.
func newVolume(
	name string, claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass, zone string,
) *corev1.PersistentVolume {
	pv := &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{volume.AnnDynamicallyProvisioned: volumeDriver}},
		Spec: corev1.PersistentVolumeSpec{
			ClaimRef: &corev1.ObjectReference{
				APIVersion: "v1",
				Kind:       cluster.KindClaim.String(),
				Namespace:  claim.Namespace,
				Name:       claim.Name,
				UID:        claim.UID,
			},
			Capacity:                      corev1.ResourceList{corev1.ResourceStorage: *claim.Spec.Resources.Requests.Storage()},
			AccessModes:                   claim.Spec.AccessModes,
			VolumeMode:                    claim.Spec.VolumeMode,
			VolumeAttributesClassName:     claim.Spec.VolumeAttributesClassName,
			StorageClassName:              class.Name,
			MountOptions:                  class.MountOptions,
			PersistentVolumeReclaimPolicy: ptr.Deref(class.ReclaimPolicy, corev1.PersistentVolumeReclaimDelete),
		},
	}
	if zone != "" {
		inZone := corev1.NodeSelectorRequirement{
			Key:      corev1.LabelTopologyZone,
			Operator: corev1.NodeSelectorOpIn,
			Values:   []string{zone},
		}
		pv.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{inZone}}},
		}}
	}
	return pv
}
