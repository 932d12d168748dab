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

// NodeVolumeLimits keeps a pod off nodes that cannot attach its volumes: for want of their
// driver, or because the driver has as many there as it can take.
type NodeVolumeLimits struct{ dependsOnStorage }

// NewNodeVolumeLimits returns the plugin.
func NewNodeVolumeLimits(view *cluster.View) NodeVolumeLimits {
	return NodeVolumeLimits{dependsOnStorage{view}}
}

// Name implements scheduler.Plugin.
func (NodeVolumeLimits) Name() string { return "NodeVolumeLimits" }

// attachment identifies a volume to its driver. One that is yet to be made goes by its claim.
type attachment struct {
	driver, handle string
	claim          *corev1.PersistentVolumeClaim
}

func addAttachment(list []attachment, a attachment) []attachment {
	if a.driver == "" || slices.Contains(list, a) {
		return list
	}
	return append(list, a)
}

// attachmentsOf adds the pod's volumes to the list.
func (p NodeVolumeLimits) attachmentsOf(pod *corev1.Pod, list []attachment) []attachment {
	for i := range pod.Spec.Volumes {
		v := &pod.Spec.Volumes[i]
		if name := cluster.ClaimName(v); name == "" {
			list = addAttachment(list, inlineAttachment(v, pod.Namespace))
		} else if claim := p.view.Claims.Get(pod.Namespace, name); claim != nil {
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

func inlineAttachment(v *corev1.Volume, namespace string) attachment {
	if plugin, err := translator.GetInTreePluginNameFromSpec(nil, v); err != nil || !isMigratedPlugin(plugin) {
		return attachment{}
	}
	pv, _ := translator.TranslateInTreeInlineVolumeToCSI(klog.Logger{}, v, namespace)
	return csiAttachment(pv)
}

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
	f.attached = map[string][]attachment{}
	for _, va := range p.view.VolumeAttachments.In("") {
		if a := csiAttachment(p.view.Volumes.Get("", ptr.Deref(va.Spec.Source.PersistentVolumeName, ""))); a.driver != "" {
			a.driver = va.Spec.Attacher
			f.attached[va.Spec.NodeName] = addAttachment(f.attached[va.Spec.NodeName], a)
		}
	}
	return new(f), nil
}

type volumeLimitsFilter struct {
	plugin NodeVolumeLimits
	wanted []attachment
	// attached has, by node, the volumes that are attached whether or not a pod still uses them.
	attached map[string][]attachment
}

func (f *volumeLimitsFilter) Filter(node *scheduler.Node) *scheduler.Rejection {
	view := f.plugin.view
	var drivers []storagev1.CSINodeDriver
	if csiNode := view.CSINodes.Get("", node.Object.Name); csiNode != nil {
		drivers = csiNode.Spec.Drivers
	}
	for _, a := range f.wanted {
		driver := view.CSIDrivers.Get("", a.driver)
		if driver != nil && ptr.Deref(driver.Spec.PreventPodSchedulingIfMissing, false) &&
			!slices.ContainsFunc(drivers, func(d storagev1.CSINodeDriver) bool { return d.Name == a.driver }) {
			return preemptible(a.driver + " CSI driver is not installed on the node")
		}
	}
	for _, driver := range drivers {
		if driver.Allocatable != nil && driver.Allocatable.Count != nil && f.exceeds(node, driver.Name, int(*driver.Allocatable.Count)) {
			return tooManyVolumes
		}
	}
	return nil
}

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
	return added > 0 && added+count(inUse, nil)+count(f.attached[node.Object.Name], inUse) > limit
}
