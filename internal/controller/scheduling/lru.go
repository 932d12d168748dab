package scheduling

import "container/list"

// lru is a least-recently-used cache. Its zero value is empty.
type lru[K comparable, V any] struct {
	byKey map[K]*list.Element
	// byUse holds each *lruEntry, with the most recently used in front.
	byUse list.List
}

type lruEntry[K comparable, V any] struct {
	key   K
	value V
}

// peek returns the key's value, or nil. It does not count as a use.
func (c *lru[K, V]) peek(key K) *V {
	if element := c.byKey[key]; element != nil {
		return &element.Value.(*lruEntry[K, V]).value
	}
	return nil
}

// use returns the key's value, and whether the cache had it. If the key is new, and the cache has reached the limit or its
// least recently used value is outdated, the key takes over that value as it is, so that the caller can reuse its memory.
func (c *lru[K, V]) use(key K, limit int, isOutdated func(*V) bool) (value *V, found bool) {
	element, found := c.byKey[key]
	switch {
	case found:
		c.byUse.MoveToFront(element)
		return &element.Value.(*lruEntry[K, V]).value, true
	case len(c.byKey) == 0 || len(c.byKey) < limit && (isOutdated == nil || !isOutdated(c.oldest())):
		element = c.byUse.PushFront(&lruEntry[K, V]{})
	default:
		element = c.byUse.Back()
		c.byUse.MoveToFront(element)
		delete(c.byKey, element.Value.(*lruEntry[K, V]).key)
	}
	if c.byKey == nil {
		c.byKey = map[K]*list.Element{}
	}
	c.byKey[key] = element
	entry := element.Value.(*lruEntry[K, V])
	entry.key = key
	return &entry.value, false
}

func (c *lru[K, V]) oldest() *V { return &c.byUse.Back().Value.(*lruEntry[K, V]).value }
