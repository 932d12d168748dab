// Package plugins holds the scheduler's default plugins. Each one gives the same verdicts, reasons and scores
// as the plugin of that name in stock kube-scheduler, and "make parity" checks this. The order of arithmetic,
// including every rounding, is therefore part of the behaviour.
//
// Start with nodeports.go, a small filter, and then taints.go, which also scores. A plugin's PreFilter or
// PreScore is called once for a pod shape. The filter or scorer that it returns is called for many nodes, so it
// should not allocate. A filter's Cause method is called only to explain a rejection, and may be slow.
//
// Each plugin embeds one of the dependsOn types to declare what its answers depend on, which tells the scheduler
// how long it may cache them. Package config lists the plugins, in config/registry.go.
package plugins
