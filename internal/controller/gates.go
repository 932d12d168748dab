package controller

// Gates are Muster's departures from stock Kubernetes. The zero value is stock's behaviour.
type Gates struct {
	// Rollouts has the muster.dev/ annotations honoured. It is off only to model stock.
	Rollouts bool
	// NullTimestamps is no gate either. It has revisions written as stock did before 1.34.
	NullTimestamps bool
	// SpreadAwareScaleDown keeps a ReplicaSet's topology spread as it shrinks.
	SpreadAwareScaleDown bool
	// FailedPodBackoff slows down the replacement of pods that fail at once.
	FailedPodBackoff bool
	// EvictFromTaintTime counts tolerationSeconds from a taint's timeAdded.
	EvictFromTaintTime bool
	// LimitPendingPods makes no more pods for a workload that has thousands which have not started.
	LimitPendingPods bool
	// ReplaceSupersededPod lets a StatefulSet replace an unready pod of a revision
	// that is no longer wanted.
	ReplaceSupersededPod bool
	// CountTerminatingPods counts terminating pods against a Deployment's maxSurge.
	CountTerminatingPods bool
}
