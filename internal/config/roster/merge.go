package roster

import "github.com/lubdub-go/lubdub/internal/config/tree"

// merge combines layers as OpenClaw does: objects key by key, lists end to end,
// and otherwise the later one wins. Taking all layers at once keeps it linear.
func merge(layers []*tree.Node) *tree.Node {
	last := layers[len(layers)-1]
	first := len(layers) - 1
	for first > 0 && layers[first-1].Kind == last.Kind {
		first--
	}
	if first == len(layers)-1 {
		return last
	}
	merged := *last
	merged.Children = nil
	for _, layer := range layers[first:] {
		merged.Children = append(merged.Children, layer.Children...)
	}
	if merged.Kind == tree.Object {
		groups := groupByKey(merged.Children)
		merged.Children = make([]*tree.Node, len(groups))
		for i, group := range groups {
			merged.Children[i] = merge(group)
		}
	}
	return &merged
}

// ownMembers leaves out $include. Of a key repeated in one object, the last counts.
func ownMembers(object *tree.Node) []*tree.Node {
	var members []*tree.Node
	for _, group := range groupByKey(object.Children) {
		if last := group[len(group)-1]; last.Key != includeKey {
			members = append(members, last)
		}
	}
	return members
}

// groupByKey orders the groups by where each key first appears.
func groupByKey(members []*tree.Node) [][]*tree.Node {
	var groups [][]*tree.Node
	index := make(map[string]int, len(members))
	for _, member := range members {
		if i, seen := index[member.Key]; seen {
			groups[i] = append(groups[i], member)
		} else {
			index[member.Key] = len(groups)
			groups = append(groups, []*tree.Node{member})
		}
	}
	return groups
}
