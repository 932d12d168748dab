// Package engine runs controllers against a view of a cluster. It does the work of client-go's informers and
// work queues, and of the "expectations" in stock's controllers, once for all controllers.
//
// The engine does no I/O and reads no clock. A driver passes it watch events and responses, each with its time,
// and sends the requests that it returns. One goroutine does all of that, so nothing is locked.
//
// Start with [Engine.Step]. One key goes through these files in turn:
//
//   - watch.go applies a watch event to the view, and lets each controller enqueue keys;
//   - queue.go holds each controller's work queue, ready.go its order, and heap.go the timers;
//   - reconcile.go calls the controller's Decide;
//   - writes.go sends the decision's writes, stage by stage;
//   - responses.go works out whether each write was applied;
//   - watch.go holds the key back until the view shows those writes.
//
// recovery.go replaces a controller that has panicked, and downtime.go measures outages of the API server.
package engine
