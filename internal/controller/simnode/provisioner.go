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

// volumeDriver is the CSI driver, and the provisioner, of simulated volumes.
const volumeDriver = "sim.muster.dev"

// DefaultStorageClass returns the class that a local cluster starts with.
func DefaultStorageClass() *storagev1.StorageClass {
	return &storagev1.StorageClass{
		ObjectMeta:        metav1.ObjectMeta{Name: "standard", Annotations: map[string]string{"storageclass.kubernetes.io/is-default-class": "true"}},
		Provisioner:       volumeDriver,
		VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
	}
}

// Provisioner stands in for the provisioner of every storage class, for as long as the
// cluster has only simulated nodes. Its volumes belong to a zone, and hold nothing.
type Provisioner struct {
	view                      *cluster.View
	simulatedNodes, realNodes int
	standIn                   bool
	unbound                   map[cluster.Ref]bool
}

// NewProvisioner returns the provisioner.
func NewProvisioner(view *cluster.View) *Provisioner {
	return &Provisioner{view: view, unbound: map[cluster.Ref]bool{}}
}

// NewStandInProvisioner returns one for a simulation, which serves whatever the nodes are.
func NewStandInProvisioner(view *cluster.View) *Provisioner {
	p := NewProvisioner(view)
	p.standIn = true
	return p
}

// Name implements controller.Controller.
func (*Provisioner) Name() string { return volumeDriver }

// Watches implements controller.Controller.
func (*Provisioner) Watches() []cluster.Kind {
	return []cluster.Kind{cluster.KindNode, cluster.KindClaim, cluster.KindVolume, cluster.KindStorageClass}
}

func (p *Provisioner) active() bool { return p.standIn || p.simulatedNodes > 0 && p.realNodes == 0 }

// Observe implements controller.Controller.
func (p *Provisioner) Observe(change cluster.Change, marks *effect.Queue) {
	switch change.Kind {
	case cluster.KindClaim, cluster.KindVolume:
		if claim, _ := change.New.(*corev1.PersistentVolumeClaim); claim != nil && claim.Spec.VolumeName == "" {
			p.unbound[change.Ref()] = true
		} else {
			delete(p.unbound, change.Ref())
		}
		marks.Add(change.Ref())
		return
	case cluster.KindNode:
		old, node := cluster.Versions[*corev1.Node](change)
		p.countNode(old, -1)
		p.countNode(node, 1)
		if old != nil && node != nil && maps.Equal(old.Labels, node.Labels) {
			return
		}
	default:
	}
	if p.active() {
		for _, claim := range slices.SortedFunc(maps.Keys(p.unbound), cluster.Ref.Compare) {
			marks.Add(claim)
		}
	}
}

func (p *Provisioner) countNode(node *corev1.Node, change int) {
	if IsSimulated(node) {
		p.simulatedNodes += change
	} else if node != nil {
		p.realNodes += change
	}
}

// Decide implements controller.Controller.
func (p *Provisioner) Decide(key cluster.Ref, _ controller.Input) effect.Decision {
	var d effect.Decision
	switch object := p.view.Get(key).(type) {
	case *corev1.PersistentVolumeClaim:
		if p.active() && object.Spec.VolumeName == "" && object.DeletionTimestamp == nil {
			p.provision(&d, object)
		}
	case *corev1.PersistentVolume:
		if object.Annotations[volume.AnnDynamicallyProvisioned] == volumeDriver && object.DeletionTimestamp == nil &&
			object.Status.Phase == corev1.VolumeReleased && object.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete {
			d.Then(effect.Delete(object))
		}
	}
	return d
}

func (p *Provisioner) provision(d *effect.Decision, claim *corev1.PersistentVolumeClaim) {
	class, name := p.view.StorageClasses.Get("", volume.GetPersistentVolumeClaimClass(claim)), "pvc-"+string(claim.UID)
	if class == nil || !cluster.Provisions(class) || p.view.Volumes.Get("", name) != nil {
		return
	}
	node := p.view.Node(claim.Annotations[volume.AnnSelectedNode])
	switch {
	case node != nil:
	case claim.Annotations[volume.AnnSelectedNode] != "":
		// This is how a provisioner sends a pod back to the scheduler.
		d.Then(effect.Annotate(claim, effect.MapChanges{volume.AnnSelectedNode: nil}))
		return
	case cluster.WaitsForConsumer(class):
		return
	default:
		if existing, _ := volume.FindMatchingVolume(claim, p.view.Volumes.In(""), nil, nil, false, true); existing != nil && volume.CheckAccessModes(claim, existing) {
			return
		}
		if node = p.nodeForImmediateBinding(claim, class); node == nil {
			return
		}
	}
	zone := node.Labels[corev1.LabelTopologyZone]
	if p.standIn && slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteMany) {
		zone = "" // real volumes that many nodes share are seldom tied to one
	}
	d.Then(effect.Create(newVolume(name, claim, class, zone)).WithEvents(
		effect.Normal(claim, "ProvisioningSucceeded", "Provisioned simulated volume "+name),
		effect.Warning(claim, "ProvisioningFailed", "Failed to provision a simulated volume: ")))
}

// nodeForImmediateBinding picks a node in the zone for a claim that has no pod to go by. The claims of
// one StatefulSet take the zones in turn, and those of one pod the same zone.
func (p *Provisioner) nodeForImmediateBinding(claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass) *corev1.Node {
	zoneOf := func(node *corev1.Node) string { return node.Labels[corev1.LabelTopologyZone] }
	nodes := slices.DeleteFunc(p.view.Nodes.All(), func(node *corev1.Node) bool { return !cluster.AllowsTopology(class, node) })
	slices.SortStableFunc(nodes, func(a, b *corev1.Node) int { return strings.Compare(zoneOf(a), zoneOf(b)) })
	if nodes = slices.CompactFunc(nodes, func(a, b *corev1.Node) bool { return zoneOf(a) == zoneOf(b) }); len(nodes) == 0 {
		return nil
	}
	turn, err := strconv.ParseUint(claim.Name[strings.LastIndexByte(claim.Name, '-')+1:], 10, 32)
	if err != nil {
		hash := fnv.New32a()
		_, _ = hash.Write([]byte(claim.Name))
		turn = uint64(hash.Sum32())
	}
	return nodes[turn%uint64(len(nodes))]
}

func newVolume(name string, claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass, zone string) *corev1.PersistentVolume {
	pv := &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{volume.AnnDynamicallyProvisioned: volumeDriver}},
		Spec: corev1.PersistentVolumeSpec{
			PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: volumeDriver, VolumeHandle: name}},
			ClaimRef:               &corev1.ObjectReference{APIVersion: "v1", Kind: cluster.KindClaim.String(), Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},

			Capacity:    corev1.ResourceList{corev1.ResourceStorage: *claim.Spec.Resources.Requests.Storage()},
			AccessModes: claim.Spec.AccessModes, VolumeMode: claim.Spec.VolumeMode, VolumeAttributesClassName: claim.Spec.VolumeAttributesClassName,
			StorageClassName: class.Name, MountOptions: class.MountOptions,
			PersistentVolumeReclaimPolicy: ptr.Deref(class.ReclaimPolicy, corev1.PersistentVolumeReclaimDelete),
		},
	}
	if zone != "" {
		inZone := corev1.NodeSelectorRequirement{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: []string{zone}}
		pv.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{inZone}}},
		}}
	}
	return pv
}
