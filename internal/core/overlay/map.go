// Package overlay has collections that can be forked in constant time. A fork reads the entries of the original, and
// keeps its own changes apart. That lets many simulations start from one loaded cluster, and pay only for what they change.
//
// The original must not change once it has been forked. Its forks may then be used by different goroutines.
package overlay

import (
	"iter"
	"maps"
)

// Map is a map that can be forked. The zero Map is empty.
type Map[K comparable, V any] struct {
	// own has the entries that have been set in this map, which hide those of inherited.
	own map[K]V
	// inherited belongs to the original, and is never written. deleted has the keys of it that this map has deleted.
	inherited map[K]V
	deleted   map[K]bool
}

// NewMap returns an empty map with room for that many entries.
func NewMap[K comparable, V any](size int) Map[K, V] { return Map[K, V]{own: make(map[K]V, size)} }

// Fork returns a map with the same entries. It takes constant time, unless m is itself a fork.
func (m *Map[K, V]) Fork() Map[K, V] {
	switch {
	case m.inherited == nil:
		return Map[K, V]{inherited: m.own}
	case len(m.own)+len(m.deleted) == 0:
		return Map[K, V]{inherited: m.inherited}
	}
	return Map[K, V]{inherited: maps.Collect(m.All())}
}

// Lookup returns the value of a key, and whether there is one. The value may belong to the original: see Edit.
func (m *Map[K, V]) Lookup(key K) (value V, found bool) {
	if value, found = m.own[key]; found || m.inherited == nil {
		return value, found
	}
	return m.lookupInherited(key)
}

func (m *Map[K, V]) lookupInherited(key K) (value V, found bool) {
	if m.deleted[key] {
		return value, false
	}
	value, found = m.inherited[key]
	return value, found
}

// Get is Lookup that returns the zero value for a missing key.
func (m *Map[K, V]) Get(key K) V {
	value, _ := m.Lookup(key)
	return value
}

// Edit is Get for a caller that will change what the value points to. A value that belongs to the original is first
// replaced with its clone.
func (m *Map[K, V]) Edit(key K, clone func(V) V) V {
	value, found := m.own[key]
	if found || m.inherited == nil {
		return value
	}
	value, found = m.lookupInherited(key)
	if found {
		value = clone(value)
		m.Set(key, value)
	}
	return value
}

// Set gives a key a value.
func (m *Map[K, V]) Set(key K, value V) {
	if m.own == nil {
		m.own = map[K]V{}
	}
	m.own[key] = value
}

// Delete removes a key, if the map has it.
func (m *Map[K, V]) Delete(key K) {
	delete(m.own, key)
	if _, isInherited := m.inherited[key]; !isInherited {
		return
	}
	if m.deleted == nil {
		m.deleted = map[K]bool{}
	}
	m.deleted[key] = true
}

// All yields every entry, in an order that differs from call to call.
func (m *Map[K, V]) All() iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		for key, value := range m.own {
			if !yield(key, value) {
				return
			}
		}
		for key, value := range m.inherited {
			_, isHidden := m.own[key]
			if !isHidden && !m.deleted[key] && !yield(key, value) {
				return
			}
		}
	}
}

// Keys yields every key, in an order that differs from call to call.
func (m *Map[K, V]) Keys() iter.Seq[K] {
	return func(yield func(K) bool) {
		for key := range m.All() {
			if !yield(key) {
				return
			}
		}
	}
}

// Changed yields the entries that have been set or edited since the fork, in an order that differs from call to call.
func (m *Map[K, V]) Changed() iter.Seq2[K, V] { return maps.All(m.own) }

// IsEmpty reports whether the map has no entry.
func (m *Map[K, V]) IsEmpty() bool { return len(m.own) == 0 && len(m.deleted) == len(m.inherited) }
