// Package apiserver is the in-memory API server of the sim driver. It models the parts of the control plane that
// Muster leaves to stock Kubernetes:
//
//   - defaulting and "kubectl apply", in defaults.go and apply.go;
//   - validation, of new pods in validation_pod.go, and of users' manifests in validation.go, which a plan calls;
//   - admission, as the list of rules in admission.go, and what it assumes of a snapshot in assumptions.go;
//   - patches, deletion, binding and eviction, each in the file of that name;
//   - the housekeeping controllers, such as the garbage collector, which housekeeping.go lists.
//
// Start with Server.Do in server.go. Server.Put and Server.Evict are the other ways to write.
// Every change ends in Server.store, in store.go.
//
// TestBothDriversAgree in test/e2e compares this package with a real API server, by running the transcripts in
// ../testdata on both. Add to those transcripts when you model another rule.
package apiserver
