package policy

import (
	"maps"
	"slices"
)

// Change is one difference between two policies. From is empty if the key is new, and To if it is gone.
type Change struct{ Key, From, To string }

// Changes compares two stored documents, keys of other releases included. One that is unreadable counts as having no keys.
func Changes(from, to []byte) []Change {
	before, after := flatten(from), flatten(to)
	keys := maps.Clone(before)
	maps.Copy(keys, after)
	var changes []Change
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		if before[key] != after[key] {
			changes = append(changes, Change{key, before[key], after[key]})
		}
	}
	return changes
}

func flatten(document []byte) map[string]string {
	flat := map[string]string{}
	var walk func(prefix string, section object)
	walk = func(prefix string, section object) {
		for key, value := range section {
			if nested, isSection := value.(object); isSection {
				walk(prefix+key+".", nested)
			} else {
				flat[prefix+key] = string(encode(value))
			}
		}
	}
	root, agents, _ := decode(document)
	walk("", root)
	for name := range agents {
		flat[AgentsKey+"."+name] = "{}"
	}
	return flat
}
