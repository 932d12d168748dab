package overlay

import "slices"

// Lists has a list of items for each key, and can be forked. The zero Lists is empty. The order of a list depends only
// on the order of the changes. An item is found by a search, so a list should have no more than some thousands.
type Lists[K, T comparable] struct{ byKey Map[K, []T] }

// Fork returns the same lists, as Map.Fork does.
func (l *Lists[K, T]) Fork() Lists[K, T] { return Lists[K, T]{l.byKey.Fork()} }

// Get returns a list, which is read-only, and is valid until the next change.
func (l *Lists[K, T]) Get(key K) []T { return slices.Clip(l.byKey.Get(key)) }

// Add appends an item to a list.
func (l *Lists[K, T]) Add(key K, item T) {
	l.byKey.Set(key, append(l.byKey.Edit(key, slices.Clone), item))
}

// Replace puts an item in the place of another, which the list must have.
func (l *Lists[K, T]) Replace(key K, old, item T) {
	list := l.byKey.Edit(key, slices.Clone)
	list[slices.Index(list, old)] = item
}

// Remove removes an item, which the list must have. The last item takes its place.
func (l *Lists[K, T]) Remove(key K, item T) {
	list := l.byKey.Edit(key, slices.Clone)
	last := len(list) - 1
	if last == 0 {
		l.byKey.Delete(key)
		return
	}
	// The search starts from the end, because short-lived items are removed most often.
	i := last
	for list[i] != item {
		i--
	}
	list[i] = list[last]
	l.byKey.Set(key, slices.Delete(list, last, last+1))
}
