package activity

import "slices"

// memory is a cache of two generations: it keeps at least its latest size entries, and at most twice as many.
type memory[V any] struct {
	size       int
	young, old map[uint64]V
}

func (m *memory[V]) get(key uint64) (value V, known bool) {
	if value, known = m.young[key]; !known {
		value, known = m.old[key]
	}
	return value, known
}

// add stores a value, and reports whether its key is new.
func (m *memory[V]) add(key uint64, value V) (isNew bool) {
	_, known := m.get(key)
	if m.young == nil || len(m.young) == m.size {
		m.young, m.old = map[uint64]V{}, m.young
	}
	m.young[key] = value
	return !known
}

// appendLatest appends, and keeps the last limit items.
func appendLatest[T any](list []T, limit int, items ...T) []T {
	list = append(list, items...)
	return slices.Delete(list, 0, max(len(list)-limit, 0))
}
