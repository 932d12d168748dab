// Package workload holds the rules that the workload controllers share, and the Adapter through which other
// packages read a workload of any kind. Start at adapter.go.
//
// ownership.go adopts and releases objects, and enqueues their owners. pods.go builds and names pods, and applies
// minReadySeconds. template.go hashes and compares pod templates. status.go decides when a status is written.
package workload
