// Package simnode acts as the kubelet and the volume provisioner for simulated nodes. Pods on these nodes get
// statuses and IP addresses, but no containers run.
//
// Start with Decide in controller.go. The reconcile of a node (node.go) fills in whatever its status lacks, makes
// its capacity allocatable (resources.go), and renews its Lease. The reconcile of a pod (pod.go) terminates the pod
// if it has been deleted. Otherwise it does the following, in order:
//
//  1. It waits while another node has one of the pod's ReadWriteOnce volumes (attachments.go).
//  2. It runs kubelet admission, if the pod has not started (admission.go).
//  3. It computes the pod's state from its age and its sim.muster.dev annotations (behaviour.go).
//  4. It writes the pod's status if that differs (status.go), with an IP address from addresses.go.
//
// Provisioner is a separate controller (provisioner.go). It creates a PersistentVolume for each unbound claim, and
// deletes its volumes when they are released. template.go builds the Node objects that other packages create.
package simnode
