package layout

// GroupBy gathers the items that have the same key. Groups and items keep the order of their first appearance.
func GroupBy[Item any, Key comparable](items []Item, keyOf func(Item) Key) (groups [][]Item) {
	positions := map[Key]int{}
	for _, item := range items {
		key := keyOf(item)
		if _, seen := positions[key]; !seen {
			positions[key] = len(groups)
			groups = append(groups, nil)
		}
		groups[positions[key]] = append(groups[positions[key]], item)
	}
	return groups
}
