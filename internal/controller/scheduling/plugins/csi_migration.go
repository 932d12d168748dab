package plugins

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	csitranslation "k8s.io/csi-translation-lib"
	csiplugins "k8s.io/csi-translation-lib/plugins"
	"k8s.io/klog/v2"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// Volumes of the cloud types that were once built into Kubernetes are now served by CSI
// drivers, and count as those drivers' volumes.

var translator = csitranslation.New()

func isMigratedPlugin(inTreeName string) bool {
	return slices.Contains([]string{
		csiplugins.AWSEBSInTreePluginName, csiplugins.GCEPDInTreePluginName, csiplugins.AzureDiskInTreePluginName,
		csiplugins.CinderInTreePluginName, csiplugins.PortworxVolumePluginName,
	}, inTreeName)
}

// asCSI returns a volume, which may be nil, in its CSI form if it has one, and its old plugin's name.
func asCSI(pv *corev1.PersistentVolume) (*corev1.PersistentVolume, string) {
	if pv == nil || pv.Spec.CSI != nil {
		return pv, ""
	}
	if plugin, err := translator.GetInTreePluginNameFromSpec(pv, nil); err == nil && isMigratedPlugin(plugin) {
		if translated, err := translator.TranslateInTreePVToCSI(klog.Logger{}, pv); err == nil {
			return translated, plugin
		}
	}
	return pv, ""
}

// migrated returns a volume with its CSI driver's node affinity, if the nodes run that driver for it.
func migrated(pv *corev1.PersistentVolume, view *cluster.View) *corev1.PersistentVolume {
	translated, plugin := asCSI(pv)
	if plugin != "" && slices.ContainsFunc(view.CSINodes.In(""), func(node *storagev1.CSINode) bool {
		return slices.Contains(strings.Split(node.Annotations[corev1.MigratedPluginsAnnotationKey], ","), plugin)
	}) {
		return translated
	}
	return pv
}
