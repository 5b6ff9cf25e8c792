package fleetfile

import (
	"slices"
	"strings"

	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/config/tree"
	"github.com/lubdub-go/lubdub/internal/rules/policy"
)

// section is where a group of settings stands in the file.
type section struct {
	path  string // such as agents.main.models; empty at the top
	given map[string]*tree.Node
}

func (s section) pathOf(key string) string { return strings.TrimPrefix(s.path+"."+key, ".") }

func readFleet(root *tree.Node) (*policy.Policy, error) {
	top, err := readKeys("", root, []string{policy.PolicyKey, policy.AgentsKey})
	if err != nil {
		return nil, err
	}
	p := policy.Default()
	fleet, err := readSettings(policy.PolicyKey, top.given[policy.PolicyKey], p.Settings())
	if err != nil {
		return nil, err
	}
	if err := checkFleetTimings(p, fleet); err != nil {
		return nil, err
	}
	entries, err := agentEntries(top.given[policy.AgentsKey])
	if err != nil {
		return nil, err
	}
	if err := readAgents(p, fleet, entries); err != nil {
		return nil, err
	}
	return p, nil
}

// readKeys refuses unknown and repeated keys. A key with no value counts as left out.
func readKeys(path string, node *tree.Node, known []string) (section, error) {
	s := section{path: path, given: map[string]*tree.Node{}}
	if isBlank(node) {
		return s, nil
	}
	if node.Kind != tree.Object {
		return s, node.Errorf("%s needs lines of the form `key: value`, with these keys: %s",
			describe(path), strings.Join(known, ", "))
	}
	lines := map[string]int{}
	for _, member := range node.Children {
		key := strings.ToLower(strings.TrimSpace(member.Key))
		if !slices.Contains(known, key) {
			return s, member.Errorf("unknown key %.64q in %s; %s", member.Key, describe(path), advice(key, known))
		}
		if line, repeated := lines[key]; repeated {
			return s, member.Errorf("%s is also set on line %d; keep one", s.pathOf(key), line)
		}
		lines[key] = member.Line
		if member.Kind != tree.Null {
			s.given[key] = member
		}
	}
	return s, nil
}

func readSettings(path string, node *tree.Node, settings []policy.Setting) (section, error) {
	s, err := readKeys(path, node, keysOf(settings))
	if err != nil {
		return s, err
	}
	for _, setting := range settings {
		switch member := s.given[setting.Key]; {
		case member == nil:
		case setting.Add != nil:
			if err := readNamed(s.pathOf(setting.Key), member, setting); err != nil {
				return s, err
			}
		case setting.Nested != nil:
			if _, err := readSettings(s.pathOf(setting.Key), member, setting.Nested); err != nil {
				return s, err
			}
		default:
			if err := setting.Set(plain(member)); err != nil {
				return s, member.Errorf("%s: %w", s.pathOf(setting.Key), err)
			}
		}
	}
	return s, nil
}

// readNamed reads a section whose keys are users' own names.
func readNamed(path string, node *tree.Node, group policy.Setting) error {
	if node.Kind != tree.Object && !isBlank(node) {
		return node.Errorf("%s needs lines of the form `NAME: {key: value}`", path)
	}
	for _, member := range node.Children {
		setting, err := group.Add(member.Key)
		if err != nil {
			return member.Errorf("%s: %w", path, err)
		}
		if _, err := readSettings(path+"."+setting.Key, member, setting.Nested); err != nil {
			return err
		}
		if err := setting.Done(); err != nil {
			return member.Errorf("%s.%s: %w", path, setting.Key, err)
		}
	}
	return nil
}

// agentEntries returns one node for each agent, keyed by its name.
func agentEntries(node *tree.Node) ([]*tree.Node, error) {
	if isBlank(node) {
		return nil, nil
	}
	if node.Kind == tree.Object {
		return node.Children, nil
	}
	items := node.Children
	if node.Kind != tree.List {
		for name := range strings.SplitSeq(node.Text, ",") {
			// YAML joins names on lines of their own into one text.
			if len(strings.Fields(name)) > 1 {
				return nil, node.Errorf("agents: %.64q could be one name or several; write a list, such as [main, ops]", name)
			}
			items = append(items, &tree.Node{Position: node.Position, Kind: tree.String, Text: name})
		}
	}
	var entries []*tree.Node
	for _, item := range items {
		switch {
		case isBlank(item):
		case item.Kind == tree.Object || item.Kind == tree.List:
			return nil, item.Errorf(
				"agents: a list holds only names; for settings, drop the list and write `NAME: {standby: [ops]}`")
		default:
			entries = append(entries, &tree.Node{Position: item.Position, Key: item.Text})
		}
	}
	return entries, nil
}

func readAgents(p *policy.Policy, fleet section, entries []*tree.Node) error {
	if len(entries) > 0 {
		p.Agents = make(map[string]policy.Agent, len(entries))
	}
	lines := make(map[string]int, len(entries))
	declared := spellings(entries)
	for _, entry := range entries {
		name := strings.TrimSpace(entry.Key)
		if err := limits.AgentName(name); err != nil {
			return entry.Errorf("agents: %w", err)
		}
		path := policy.AgentsKey + "." + name
		if line, repeated := lines[name]; repeated {
			return entry.Errorf("%s is also named on line %d; keep one", path, line)
		}
		lines[name] = entry.Line

		var agent policy.Agent
		own, err := readSettings(path, entry, agent.Settings())
		if err != nil {
			return err
		}
		if err := checkStandbys(own, name, agent.Standby, declared); err != nil {
			return err
		}
		if err := checkThresholds(p, fleet, own, agent.InfraThreshold, agent.FunctionalThreshold); err != nil {
			return err
		}
		p.Agents[name] = agent
	}
	return nil
}

// spellings returns the declared names, by their lower case.
func spellings(entries []*tree.Node) map[string][]string {
	declared := make(map[string][]string, len(entries))
	for _, entry := range entries {
		folded := human.Tidy(entry.Key)
		declared[folded] = append(declared[folded], strings.TrimSpace(entry.Key))
	}
	return declared
}

// checkStandbys lets a standby be undeclared, since agents register themselves, unless it looks like a slip.
func checkStandbys(own section, agent string, standbys []string, declared map[string][]string) error {
	node, path := own.given["standby"], own.pathOf("standby")
	for _, standby := range standbys {
		switch similar := declared[human.Tidy(standby)]; {
		case standby == agent:
			return node.Errorf("%s: an agent cannot stand by for itself; name another", path)
		case len(similar) > 0 && !slices.Contains(similar, standby):
			return node.Errorf("%s: %q is not declared; did you mean %q? Names are case-sensitive", path, standby, similar[0])
		}
	}
	return nil
}

// plain converts a node for policy.Setting.Set, which takes no nested values:
// those become empty ones of their kind.
func plain(node *tree.Node) any {
	if node.Kind != tree.List {
		return plainItem(node)
	}
	items := make([]any, len(node.Children))
	for i, item := range node.Children {
		items[i] = plainItem(item)
	}
	return items
}

func plainItem(node *tree.Node) any {
	switch node.Kind {
	case tree.List:
		return []any{}
	case tree.Object:
		return map[string]any{}
	}
	return node.Text
}

func isBlank(node *tree.Node) bool {
	return node == nil || len(node.Children) == 0 && strings.TrimSpace(node.Text) == ""
}

func keysOf(settings []policy.Setting) []string {
	keys := make([]string, len(settings))
	for i, setting := range settings {
		keys[i] = setting.Key
	}
	return keys
}

func describe(path string) string {
	if path == "" {
		return "the fleet file"
	}
	return path
}
