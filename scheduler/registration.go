package scheduler

// Registration makes a plugin known to Muster. It is then part of every profile whose
// configuration does not disable it, after the default plugins.
type Registration struct {
	// Name is the plugin's Name.
	Name string
	// New makes the plugin for one profile, from the args of its pluginConfig as JSON,
	// which are nil if there are none. It may be called more than once.
	New func(args []byte) (Plugin, error)
	// Weight multiplies the plugin's scores unless a configuration says otherwise. Zero means one.
	Weight int32
	// WholePods asks that each Shape have its pod's whole metadata and spec, annotations
	// included. No two pods then share a shape, which costs memory and most of the speed.
	WholePods bool
}
