// Package manager runs the engine against a real API server, as part of a cluster's control plane. It adds to the
// live driver what kube-controller-manager adds to its controllers. Start at Run, in manager.go.
//
//   - election.go decides which controllers this process leads, and lease.go stops its writes if it fails to renew
//     a Lease.
//   - conflict.go disables a controller whose stock counterpart is also running.
//   - http.go and metrics.go serve health checks and metrics.
//   - rbac.go derives the permissions that Run needs.
//   - dryrun.go lists the writes that a takeover would start with.
package manager
