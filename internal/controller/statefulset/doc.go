// Package statefulset is the StatefulSet controller. It keeps one pod, and that pod's PersistentVolumeClaims, for
// each ordinal of a StatefulSet. Start reading at [Controller.Decide].
//
// The latest revision has the StatefulSet's pod template, and is status.updateRevision. The current revision is
// the one that the pods ran before the update began, and is status.currentRevision. A condemned pod is one
// whose ordinal is outside the range that spec.replicas and spec.ordinals.start define.
//
// # What a reconcile does
//
//  1. It adopts and releases pods, by their names and the selector (controller.go). Package history then does the
//     same for ControllerRevisions, records the pod template, and handles collisionCount. The reconcile stops if
//     any of this needs a write.
//  2. It divides the pods into replicas and condemned pods (reconciler.go). For a StatefulSet that is being
//     deleted, it then only updates the status.
//  3. If the StatefulSet has rollout annotations, it lets package rollout advance the steps, and picks the canary
//     ordinals (steps.go, ordinals.go). It stops if the progress has to be stored first.
//  4. It repairs the identity labels of pods, creates the missing claims of pending pods, and gives claims the
//     owners that persistentVolumeClaimRetentionPolicy calls for (repair.go, claims.go).
//  5. If nothing needed repair, it creates and deletes pods according to podManagementPolicy, which is
//     OrderedReady or Parallel (pod_management.go, pod.go). The updateStrategy, with its partition and
//     maxUnavailable, decides which revision a new pod gets and which pods are replaced (update.go).
//  6. If there is nothing else to write, it enforces revisionHistoryLimit (reconciler.go).
//  7. It updates the status (status.go).
//
// adapter.go describes StatefulSets to code outside this package.
package statefulset
