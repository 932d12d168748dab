package simnode

import (
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/component-helpers/storage/volume"
	csitranslation "k8s.io/csi-translation-lib"
)

// learnSource lets a stand-in learn from a cluster's volumes which StorageClasses have a provisioner that is not a CSI
// driver, such as one for NFS or for local paths.
func (p *Provisioner) learnSource(pv *corev1.PersistentVolume) {
	_, provisioned := pv.Annotations[volume.AnnDynamicallyProvisioned]
	if p.standIn && provisioned && pv.Spec.CSI == nil && !p.view.NeedsAttach(pv) {
		p.unattached[pv.Spec.StorageClassName] = pv.Spec.PersistentVolumeSource
	}
}

// sourceFor returns the source of a new volume. The volume attaches to one node at a time, as a disk does, unless the
// volumes of the class's own provisioner are known to need no attach.
func (p *Provisioner) sourceFor(name string, class *storagev1.StorageClass) corev1.PersistentVolumeSource {
	if source, known := p.unattached[class.Name]; known {
		return source
	}
	driver := volumeDriver
	// A stand-in names the real driver, so that the volume counts towards that driver's limit on each node.
	if p.standIn || !p.view.DriverAttaches(class.Provisioner) {
		driver = csiDriverOf(class)
	}
	return corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: driver, VolumeHandle: name}}
}

// csiDriverOf translates the name of an in-tree provisioner, such as kubernetes.io/aws-ebs.
func csiDriverOf(class *storagev1.StorageClass) string {
	if driver, err := csitranslation.New().GetCSINameFromInTreeName(class.Provisioner); err == nil {
		return driver
	}
	return class.Provisioner
}
