package cluster

import (
	"iter"
	"slices"

	"k8s.io/apimachinery/pkg/types"
)

type objectName struct{ namespace, name string }

func nameOf(object Object) objectName { return objectName{object.GetNamespace(), object.GetName()} }

// objectSet is a set that can be read as a slice. Its order depends only on the order of changes and never on map
// iteration, which keeps simulations deterministic.
type objectSet[T Object] struct {
	items []T
	// positions has each item's index in items.
	positions map[objectName]int32
}

// index groups objects by a key. It removes a group once it is empty.
type index[K comparable, T Object] map[K]*objectSet[T]

func (x index[K, T]) items(key K) []T {
	if b := x[key]; b != nil {
		return slices.Clip(b.items)
	}
	return nil
}

func (x index[K, T]) put(key K, object T) {
	b := x[key]
	if b == nil {
		b = &objectSet[T]{positions: map[objectName]int32{}}
		x[key] = b
	}
	if i, found := b.positions[nameOf(object)]; found {
		b.items[i] = object
		return
	}
	b.positions[nameOf(object)] = int32(len(b.items))
	b.items = append(b.items, object)
}

func (x index[K, T]) remove(key K, object T) {
	b := x[key]
	last := len(b.items) - 1
	if last == 0 {
		delete(x, key)
		return
	}
	// The last item fills the gap.
	i := b.positions[nameOf(object)]
	b.items[i] = b.items[last]
	b.positions[nameOf(b.items[i])] = i
	delete(b.positions, nameOf(object))
	b.items = slices.Delete(b.items, last, last+1)
}

type ownerKey struct {
	namespace string
	// uid is the controller's. It is empty for orphans.
	uid types.UID
}

func ownerKeyOf(object Object) ownerKey {
	key := ownerKey{namespace: object.GetNamespace()}
	if owner := ControllerOf(object); owner != nil {
		key.uid = owner.UID
	}
	return key
}

// Store holds the objects of one kind. The zero Store is empty. Unless a method says otherwise, a slice that it
// returns is read-only, is valid until the next change, and is in no useful order.
type Store[T Object] struct {
	byNamespace index[string, T]
	byOwner     index[ownerKey, T]
	version     uint64
	count       int
}

// Get returns the named object, or nil.
func (s *Store[T]) Get(namespace, name string) T {
	object, _ := s.lookup(namespace, name)
	return object
}

func (s *Store[T]) lookup(namespace, name string) (object T, found bool) {
	if b := s.byNamespace[namespace]; b != nil {
		if i, found := b.positions[objectName{namespace, name}]; found {
			return b.items[i], true
		}
	}
	return object, false
}

// In returns the objects of a namespace. Cluster-scoped objects are in the namespace "".
func (s *Store[T]) In(namespace string) []T { return s.byNamespace.items(namespace) }

// ControlledBy returns the objects whose controller is the owner.
func (s *Store[T]) ControlledBy(owner Object) []T {
	return s.byOwner.items(ownerKey{owner.GetNamespace(), owner.GetUID()})
}

// Siblings returns the objects that have the same controller as the given object, including that object if it is
// of this kind. An orphan has no siblings.
func (s *Store[T]) Siblings(object Object) []T {
	if ControllerOf(object) == nil {
		return nil
	}
	return s.byOwner.items(ownerKeyOf(object))
}

// Orphans returns the objects of a namespace that have no controller.
func (s *Store[T]) Orphans(namespace string) []T {
	return s.byOwner.items(ownerKey{namespace: namespace})
}

// All returns a new slice of every object, sorted by namespace and name.
func (s *Store[T]) All() []T {
	var all []T
	for _, b := range s.byNamespace {
		all = append(all, b.items...)
	}
	slices.SortFunc(all, ByName)
	return all
}

// Values yields every object in an order that differs from call to call, so it suits only counting. It is much
// cheaper than All.
func (s *Store[T]) Values() iter.Seq[T] {
	return func(yield func(T) bool) {
		for _, b := range s.byNamespace {
			for _, object := range b.items {
				if !yield(object) {
					return
				}
			}
		}
	}
}

// Len is how many objects there are.
func (s *Store[T]) Len() int { return s.count }

// Version increases with every change to the store, so a caller can tell whether a cached result is stale.
func (s *Store[T]) Version() uint64 { return s.version }

// anyStore is a Store without its type parameter.
type anyStore interface {
	get(namespace, name string) Object
	all() []Object
	replace(old, current Object)
}

func (s *Store[T]) get(namespace, name string) Object {
	if object, found := s.lookup(namespace, name); found {
		return object
	}
	return nil
}

func (s *Store[T]) all() []Object {
	var all []Object
	for _, object := range s.All() {
		all = append(all, object)
	}
	return all
}

func (s *Store[T]) replace(old, current Object) {
	if s.byNamespace == nil {
		s.byNamespace = index[string, T]{}
		s.byOwner = index[ownerKey, T]{}
	}
	s.version++
	if old == nil {
		s.count++
	}
	if old != nil && (current == nil || ownerKeyOf(old) != ownerKeyOf(current)) {
		s.byOwner.remove(ownerKeyOf(old), old.(T))
	}
	if current == nil {
		s.count--
		s.byNamespace.remove(old.GetNamespace(), old.(T))
		return
	}
	s.byNamespace.put(current.GetNamespace(), current.(T))
	s.byOwner.put(ownerKeyOf(current), current.(T))
}
