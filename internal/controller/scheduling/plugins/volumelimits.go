package plugins

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/component-helpers/storage/volume"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/scheduler"
)

var tooManyVolumes = preemptible("node(s) exceed max volume count")

// NodeVolumeLimits keeps a pod off nodes that cannot attach its CSI volumes. Either the volumes would exceed the
// driver's allocatable.count in the CSINode, or the node lacks a driver that sets preventPodSchedulingIfMissing.
type NodeVolumeLimits struct{ dependsOnStorage }

// NewNodeVolumeLimits returns the plugin, which reads storage objects from the view.
func NewNodeVolumeLimits(view *cluster.View) NodeVolumeLimits {
	return NodeVolumeLimits{dependsOnStorage{view}}
}

// Name implements scheduler.Plugin.
func (NodeVolumeLimits) Name() string { return "NodeVolumeLimits" }

// attachment identifies a volume of a CSI driver by its handle. A volume that has not been provisioned is
// identified by its claim instead. The zero value stands for a volume that no CSI driver serves.
type attachment struct {
	driver, handle string
	claim          *corev1.PersistentVolumeClaim
}

// addAttachment appends an attachment, unless it is zero or already in the list.
func addAttachment(list []attachment, a attachment) []attachment {
	if a.driver == "" || slices.Contains(list, a) {
		return list
	}
	return append(list, a)
}

// attachmentsOf appends the pod's CSI volumes to the list, each only once.
func (p NodeVolumeLimits) attachmentsOf(pod *corev1.Pod, list []attachment) []attachment {
	for i := range pod.Spec.Volumes {
		podVolume := &pod.Spec.Volumes[i]
		name := cluster.ClaimName(podVolume)
		if name == "" {
			list = addAttachment(list, inlineAttachment(podVolume, pod.Namespace))
			continue
		}
		if claim := p.view.Claims.Get(pod.Namespace, name); claim != nil {
			list = addAttachment(list, p.claimAttachment(claim))
		}
	}
	return list
}

func csiAttachment(pv *corev1.PersistentVolume) attachment {
	if pv == nil || pv.Spec.CSI == nil {
		return attachment{}
	}
	return attachment{driver: pv.Spec.CSI.Driver, handle: pv.Spec.CSI.VolumeHandle}
}

// inlineAttachment covers the in-tree volumes in a pod's spec that CSI migration translates.
func inlineAttachment(v *corev1.Volume, namespace string) attachment {
	if plugin, err := translator.GetInTreePluginNameFromSpec(nil, v); err != nil || !isMigratedPlugin(plugin) {
		return attachment{}
	}
	pv, _ := translator.TranslateInTreeInlineVolumeToCSI(klog.Logger{}, v, namespace)
	return csiAttachment(pv)
}

// claimAttachment takes the driver from the claim's volume or, if it has none, from its StorageClass.
func (p NodeVolumeLimits) claimAttachment(claim *corev1.PersistentVolumeClaim) attachment {
	if pv, _ := asCSI(p.view.Volumes.Get("", claim.Spec.VolumeName)); pv != nil {
		return csiAttachment(pv)
	}
	class := p.view.StorageClasses.Get("", volume.GetPersistentVolumeClaimClass(claim))
	if class == nil {
		return attachment{}
	}
	driver := class.Provisioner
	if isMigratedPlugin(driver) {
		driver, _ = translator.GetCSINameFromInTreeName(driver)
	}
	return attachment{driver: driver, claim: claim}
}

// PreFilter implements scheduler.FilterPlugin.
func (p NodeVolumeLimits) PreFilter(pod *scheduler.Shape, _ scheduler.Cluster) (scheduler.Filter, *scheduler.Rejection) {
	f := volumeLimitsFilter{plugin: p, wanted: p.attachmentsOf(pod.Pod, nil)}
	if len(f.wanted) == 0 {
		return nil, nil
	}
	// Returning a copy keeps f on the stack for the pods that need no filter.
	return new(f), nil
}

type volumeLimitsFilter struct {
	plugin NodeVolumeLimits
	wanted []attachment
}

// attachedTo returns the volumes that have a VolumeAttachment for a node. They count even if no pod uses them any more.
func (p NodeVolumeLimits) attachedTo(node *scheduler.Node) (list []attachment) {
	for _, object := range p.view.AttachmentsOn(node.Object.Name) {
		attached := csiAttachment(p.view.Volumes.Get("", ptr.Deref(object.Spec.Source.PersistentVolumeName, "")))
		if attached.driver != "" {
			attached.driver = object.Spec.Attacher
			list = addAttachment(list, attached)
		}
	}
	return list
}

func (f *volumeLimitsFilter) Filter(node *scheduler.Node) *scheduler.Rejection {
	view := f.plugin.view
	var drivers []storagev1.CSINodeDriver
	if csiNode := view.CSINodes.Get("", node.Object.Name); csiNode != nil {
		drivers = csiNode.Spec.Drivers
	}
	for _, wanted := range f.wanted {
		driver := view.CSIDrivers.Get("", wanted.driver)
		if driver == nil || !ptr.Deref(driver.Spec.PreventPodSchedulingIfMissing, false) {
			continue
		}
		installed := slices.ContainsFunc(drivers, func(d storagev1.CSINodeDriver) bool { return d.Name == wanted.driver })
		if !installed {
			return preemptible(wanted.driver + " CSI driver is not installed on the node")
		}
	}
	for _, driver := range drivers {
		hasLimit := driver.Allocatable != nil && driver.Allocatable.Count != nil
		if hasLimit && f.exceeds(node, driver.Name, int(*driver.Allocatable.Count)) {
			return tooManyVolumes
		}
	}
	return nil
}

// exceeds reports whether the pod would take the number of the driver's volumes on the node above the limit. A
// pod that only shares volumes that are already in use there never does.
func (f *volumeLimitsFilter) exceeds(node *scheduler.Node, driver string, limit int) bool {
	if !slices.ContainsFunc(f.wanted, func(a attachment) bool { return a.driver == driver }) {
		return false
	}
	var inUse []attachment
	for _, resident := range node.Pods {
		inUse = f.plugin.attachmentsOf(resident.Shape.Pod, inUse)
	}
	count := func(list, except []attachment) (n int) {
		for _, a := range list {
			if a.driver == driver && !slices.Contains(except, a) {
				n++
			}
		}
		return n
	}
	added := count(f.wanted, inUse)
	return added > 0 && added+count(inUse, nil)+count(f.plugin.attachedTo(node), inUse) > limit
}
