package plan

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-k8s/muster/internal/analysis/snapshot"
	"github.com/muster-k8s/muster/internal/controller/simnode"
	"github.com/muster-k8s/muster/internal/core/cluster"
)

// inferredDrivers returns CSIDrivers for a snapshot that lacks that kind. Without them, every driver would be taken to
// attach its volumes, and a rollout on a shared file system could seem stuck. A driver needs no attach if pods run
// with its volumes on real nodes, and yet no node lists one of those as attached.
func inferredDrivers(start *snapshot.Snapshot) (drivers []cluster.APIObject) {
	if start.Has[cluster.KindCSIDriver] || len(start.Of(cluster.KindVolume)) == 0 {
		return nil
	}
	unattached := driversInUse(start)
	for _, node := range start.Of(cluster.KindNode) {
		for _, attached := range node.(*corev1.Node).Status.VolumesAttached {
			driver, _, _ := strings.Cut(strings.TrimPrefix(string(attached.Name), "kubernetes.io/csi/"), "^")
			delete(unattached, driver)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(unattached)) {
		drivers = append(drivers, &storagev1.CSIDriver{
			ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID("inferred-" + name), ResourceVersion: "1"},
			Spec:       storagev1.CSIDriverSpec{AttachRequired: new(false)},
		})
	}
	return drivers
}

// driversInUse returns the CSI drivers whose volumes running pods have. Simulated nodes list no attached volumes, so
// their pods are no evidence.
func driversInUse(start *snapshot.Snapshot) map[string]bool {
	drivers := map[string]bool{}
	for _, object := range start.Of(cluster.KindPod) {
		pod := object.(*corev1.Pod)
		if pod.Status.Phase != corev1.PodRunning || !hasClaim(pod) {
			continue
		}
		node, _ := start.Get(cluster.NodeRef(pod.Spec.NodeName)).(*corev1.Node)
		if node == nil || simnode.IsSimulated(node) {
			continue
		}
		for _, volume := range pod.Spec.Volumes {
			if driver := driverOf(start, pod.Namespace, volume.PersistentVolumeClaim); driver != "" {
				drivers[driver] = true
			}
		}
	}
	return drivers
}

// driverOf returns the CSI driver of a pod's claim, which may be nil. It returns "" if there is none.
func driverOf(start *snapshot.Snapshot, namespace string, source *corev1.PersistentVolumeClaimVolumeSource) string {
	if source == nil {
		return ""
	}
	claimRef := cluster.Ref{Kind: cluster.KindClaim, Namespace: namespace, Name: source.ClaimName}
	claim, found := start.Get(claimRef).(*corev1.PersistentVolumeClaim)
	if !found {
		return ""
	}
	pv, found := start.Get(cluster.Ref{Kind: cluster.KindVolume, Name: claim.Spec.VolumeName}).(*corev1.PersistentVolume)
	if !found || pv.Spec.CSI == nil {
		return ""
	}
	return pv.Spec.CSI.Driver
}
