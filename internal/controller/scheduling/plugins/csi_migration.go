package plugins

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	csitranslation "k8s.io/csi-translation-lib"
	csiplugins "k8s.io/csi-translation-lib/plugins"
	"k8s.io/klog/v2"

	"github.com/muster-k8s/muster/internal/core/cluster"
)

// This file implements CSI migration: volumes of the in-tree cloud types, such as awsElasticBlockStore, are served
// by CSI drivers, and the volume plugins treat them as volumes of those drivers.

var translator = csitranslation.New()

func isMigratedPlugin(inTreeName string) bool {
	return slices.Contains([]string{
		csiplugins.AWSEBSInTreePluginName, csiplugins.GCEPDInTreePluginName, csiplugins.AzureDiskInTreePluginName,
		csiplugins.CinderInTreePluginName, csiplugins.PortworxVolumePluginName,
	}, inTreeName)
}

// asCSI translates a migrated in-tree volume to its CSI form, and also returns the name of the in-tree plugin.
// Any other volume, or nil, is returned unchanged with an empty name.
func asCSI(pv *corev1.PersistentVolume) (*corev1.PersistentVolume, string) {
	if pv == nil || pv.Spec.CSI != nil {
		return pv, ""
	}
	plugin, err := translator.GetInTreePluginNameFromSpec(pv, nil)
	if err != nil || !isMigratedPlugin(plugin) {
		return pv, ""
	}
	translated, err := translator.TranslateInTreePVToCSI(klog.Logger{}, pv)
	if err != nil {
		return pv, ""
	}
	return translated, plugin
}

// migrated returns the CSI form of a volume, which has the driver's node affinity, if any CSINode lists the
// volume's in-tree plugin as migrated. Otherwise it returns the volume unchanged. The volume may be nil.
func migrated(pv *corev1.PersistentVolume, view *cluster.View) *corev1.PersistentVolume {
	translated, plugin := asCSI(pv)
	if plugin == "" {
		return pv
	}
	for _, csiNode := range view.CSINodes.In("") {
		if slices.Contains(strings.Split(csiNode.Annotations[corev1.MigratedPluginsAnnotationKey], ","), plugin) {
			return translated
		}
	}
	return pv
}
