package traffic

import (
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-k8s/muster/internal/core/cluster"
	"github.com/muster-k8s/muster/internal/core/effect"
)

// Kinds lists the kinds that a Manager reads, besides Deployments and their pods.
func Kinds() []cluster.Kind {
	return []cluster.Kind{
		cluster.KindService, cluster.KindEndpointSlice, cluster.KindHTTPRoute, cluster.KindGRPCRoute, cluster.KindBackendTLSPolicy,
	}
}

// Manager plans the traffic of all Deployments. Its keys name Deployments, which need not exist any more.
type Manager struct {
	view *cluster.View
	// traces has the Services of each key, and the routes whose record names it.
	traces map[cluster.Ref]map[cluster.Ref]bool
	// active has the keys that are being planned for, by namespace and name.
	active map[string]map[string]*gateways
}

// NewManager returns a manager that reads the given view, and must be shown each change to it.
func NewManager(view *cluster.View) *Manager {
	return &Manager{view: view, traces: map[cluster.Ref]map[cluster.Ref]bool{}, active: map[string]map[string]*gateways{}}
}

// LoadManager is NewManager for a view that has routes and Services already.
func LoadManager(view *cluster.View) *Manager {
	m := NewManager(view)
	for _, kind := range Kinds() {
		for _, object := range view.All(kind) {
			m.Observe(cluster.Change{Kind: kind, New: object}, new(effect.Queue))
		}
	}
	return m
}

// Inherit copies the state of another manager, as part of controller.Heir.
func (m *Manager) Inherit(original *Manager) {
	for key, traces := range original.traces {
		m.traces[key] = maps.Clone(traces)
	}
	for namespace, byName := range original.active {
		m.active[namespace] = map[string]*gateways{}
		for name, state := range byName {
			m.active[namespace][name] = new(*state)
		}
	}
}

// Observe takes a change to one of the Kinds, and enqueues the Deployments that it may affect.
func (m *Manager) Observe(change cluster.Change, queue *effect.Queue) {
	ref := change.Ref()
	for _, key := range keysNamedBy(change.Kind, change.Old) {
		delete(m.traces[key], ref)
		if len(m.traces[key]) == 0 {
			delete(m.traces, key)
		}
	}
	for _, key := range keysNamedBy(change.Kind, change.New) {
		if m.traces[key] == nil {
			m.traces[key] = map[cluster.Ref]bool{}
		}
		m.traces[key][ref] = true
		queue.Add(key)
	}
	for _, name := range slices.Sorted(maps.Keys(m.active[ref.Namespace])) {
		queue.Add(cluster.Ref{Kind: cluster.KindDeployment, Namespace: ref.Namespace, Name: name})
	}
}

// keysNamedBy returns the Deployments in the record of a Service or a route. The object may be nil.
func keysNamedBy(kind cluster.Kind, object cluster.Object) (keys []cluster.Ref) {
	add := func(name string) {
		keys = append(keys, cluster.Ref{Kind: cluster.KindDeployment, Namespace: object.GetNamespace(), Name: name})
	}
	switch {
	case object == nil:
	case kind == cluster.KindService:
		if record, isMusters := recordOfService(object.(*corev1.Service)); isMusters {
			add(record.Deployment)
		}
	case kind.IsRoute():
		for _, s := range recordOfRoute(object.(cluster.APIObject)).Splits {
			add(s.Deployment)
		}
	}
	return keys
}

// HasTraces reports whether a Deployment has a split route, or a Service of Muster's.
func (m *Manager) HasTraces(key cluster.Ref) bool { return len(m.traces[key]) > 0 }

// KeysWithTraces returns the sorted keys for which HasTraces is true.
func (m *Manager) KeysWithTraces() []cluster.Ref {
	return slices.SortedFunc(maps.Keys(m.traces), cluster.Ref.Compare)
}

// RouteKinds returns the kinds of the routes that lead, or have led, to any of Muster's Services.
func (m *Manager) RouteKinds() (kinds []cluster.Kind) {
	for _, key := range m.KeysWithTraces() {
		for _, route := range m.formerRoutes(key) {
			kinds = append(kinds, route.In(key.Namespace).Kind)
		}
	}
	return kinds
}

// IsActive reports whether a Deployment's traffic is being planned, so that changes to its pods matter.
func (m *Manager) IsActive(key cluster.Ref) bool { return m.active[key.Namespace][key.Name] != nil }

// MayBeSplit reports whether a gateway may still divide a Deployment's requests between its revisions.
func (m *Manager) MayBeSplit(key cluster.Ref) bool {
	isSettling := m.IsActive(key) && m.gatewaysOf(key).inEffect != (inEffect{})
	return m.HasTraces(key) && (isSettling || len(m.Recorded(key).Routes) > 0)
}

// IsActiveIn reports whether that is so for any Deployment of a namespace.
func (m *Manager) IsActiveIn(namespace string) bool { return len(m.active[namespace]) > 0 }

func (m *Manager) tracesOf(key cluster.Ref) []cluster.Ref {
	return slices.SortedFunc(maps.Keys(m.traces[key]), cluster.Ref.Compare)
}

// servicesOf returns Muster's Services for a Deployment, sorted by name.
func (m *Manager) servicesOf(key cluster.Ref) (services []*corev1.Service) {
	for _, ref := range m.tracesOf(key) {
		if service, isService := m.view.Get(ref).(*corev1.Service); isService {
			services = append(services, service)
		}
	}
	return services
}

// Served returns the pod-template-hashes that Muster's Services select for a Deployment. There can be two for the canary
// while its Services are being changed.
func (m *Manager) Served(key cluster.Ref) (stable, canary []string) {
	for _, service := range m.servicesOf(key) {
		hash := service.Spec.Selector[appsv1.DefaultDeploymentUniqueLabelKey]
		if service.Labels[cluster.SplitLabel] == string(stableRole) {
			stable = append(stable, hash)
		} else {
			canary = append(canary, hash)
		}
	}
	return sortedSet(stable), sortedSet(canary)
}

// Recorded returns the routes that are split for a Deployment, and the drain delay that they were split with.
func (m *Manager) Recorded(key cluster.Ref) Config {
	config := Config{DrainDelay: DefaultDrainDelay}
	for _, ref := range m.tracesOf(key) {
		if service, isService := m.view.Get(ref).(*corev1.Service); isService {
			record, _ := recordOfService(service)
			config.DrainDelay = record.DrainDelay
		} else {
			config.Routes = append(config.Routes, nameOf(ref))
		}
	}
	return config
}

// formerRoutes returns every route that leads, or has led, to a Deployment's Services.
func (m *Manager) formerRoutes(key cluster.Ref) []RouteName {
	routes := m.Recorded(key).Routes
	for _, service := range m.servicesOf(key) {
		record, _ := recordOfService(service)
		routes = append(routes, record.Routes...)
	}
	return sortedSet(routes)
}

func (m *Manager) gatewaysOf(key cluster.Ref) *gateways {
	if m.active[key.Namespace] == nil {
		m.active[key.Namespace] = map[string]*gateways{}
	}
	if !m.IsActive(key) {
		m.active[key.Namespace][key.Name] = newGateways()
	}
	return m.active[key.Namespace][key.Name]
}

func (m *Manager) forget(key cluster.Ref) {
	delete(m.active[key.Namespace], key.Name)
	if len(m.active[key.Namespace]) == 0 {
		delete(m.active, key.Namespace)
	}
}

// Continue returns a manager for a newer view, which goes on with the waits that this one has begun. It is for a
// command that lists the objects again and again.
func (m *Manager) Continue(view *cluster.View) *Manager {
	next := LoadManager(view)
	next.active = m.active
	return next
}
