package scheduler

// Registration adds a plugin to Muster. The plugin is enabled, after the default plugins, in every scheduler
// profile that does not disable it.
type Registration struct {
	// Name must equal what the plugin's Name method returns, and must differ from the name of every other plugin.
	Name string
	// New creates an instance of the plugin for one profile. It gets the args of the profile's pluginConfig entry
	// as JSON, or nil if there are none. If it returns an error or panics, the configuration is rejected. New is
	// required, and may be called more than once for the same profile.
	New func(args []byte) (Plugin, error)
	// Weight multiplies the plugin's scores, unless the configuration sets another weight. It must be from 0 to
	// 100,000, where 0 means 1.
	Weight int32
	// WholePods makes [Shape.Pod] hold the pod's whole metadata and spec, including its name and annotations. No two
	// pods then share a shape, which costs memory and most of the scheduler's speed.
	WholePods bool
}
