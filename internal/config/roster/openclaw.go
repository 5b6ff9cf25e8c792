package roster

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/config/tree"
	"github.com/lubdub-go/lubdub/internal/rules/policy"
)

var (
	variable = regexp.MustCompile(`\$\{[A-Z_][A-Z0-9_]*\}`)
	plainID  = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,63}$`)
	notInID  = regexp.MustCompile(`[^a-z0-9_-]+`)
)

// OpenClaw returns the agents of the OpenClaw configuration at path, which may
// also be its folder or [Auto]. The files hold secrets, so errors quote nothing
// from them but the names of included files and of unset variables.
func OpenClaw(path string, getenv func(string) string) ([]string, error) {
	config, err := loadConfig(Locate(path, getenv), getenv)
	if err != nil {
		return nil, err
	}
	ids, err := agentIDs(config)
	if err != nil {
		return nil, err
	}
	if len(ids) == 0 {
		return []string{policy.MainAgent}, nil
	}
	getenv = withEnvBlock(config, getenv)
	names := make([]string, len(ids))
	for i, id := range ids {
		if names[i], err = agentName(id, getenv); err != nil {
			return nil, err
		}
	}
	return withoutRepeats(names), nil
}

// agentIDs returns one string node for each agent, in whichever form the file uses.
func agentIDs(config *tree.Node) ([]*tree.Node, error) {
	if config.Kind != tree.Object {
		return nil, config.Errorf("this is not an OpenClaw configuration; expected an object in braces")
	}
	agents := config.Member("agents")
	entries, list := agents.Member("entries"), agents.Member("list")
	switch {
	case isSet(agents) && agents.Kind != tree.Object:
		return nil, agents.Errorf("agents is not an object; write agents: {entries: {main: {}}}")
	case isSet(entries):
		return entryIDs(entries)
	case isSet(list):
		return listIDs(list)
	case !isSet(agents):
		return nil, nil
	}
	for _, member := range agents.Children {
		if member.Kind == tree.Object && member.Key != "defaults" {
			return nil, member.Errorf("OpenClaw takes no agent straight under agents; write agents: {entries: {main: {}}}")
		}
	}
	return nil, nil
}

func entryIDs(entries *tree.Node) ([]*tree.Node, error) {
	if entries.Kind != tree.Object {
		return nil, entries.Errorf("agents.entries is not an object; write entries: {main: {}}")
	}
	ids := make([]*tree.Node, len(entries.Children))
	for i, entry := range entries.Children {
		ids[i] = &tree.Node{Position: entry.Position, Kind: tree.String, Text: entry.Key}
	}
	return ids, nil
}

func listIDs(list *tree.Node) ([]*tree.Node, error) {
	items := list.Children
	if list.Kind != tree.List {
		items = []*tree.Node{list}
	}
	ids := make([]*tree.Node, len(items))
	for i, item := range items {
		if ids[i] = item.Member("id"); ids[i] == nil || ids[i].Kind != tree.String {
			return nil, item.Errorf(`an agent in agents.list has no id in quotes; write {id: "main"}`)
		}
	}
	return ids, nil
}

// agentName spells an id as the gateway does, since that is the name under which its turns are reported.
func agentName(id *tree.Node, getenv func(string) string) (string, error) {
	text, err := expandVariables(id, getenv)
	if err != nil {
		return "", err
	}
	name := strings.ToLower(strings.TrimSpace(text))
	if !plainID.MatchString(name) {
		const maxID = 64
		name = strings.Trim(notInID.ReplaceAllString(name, "-"), "-")
		name = cmp.Or(name[:min(len(name), maxID)], policy.MainAgent)
	}
	if limits.AgentName(name) != nil { // its message would quote the file
		return "", id.Errorf("lubdub cannot use this agent id; give it a name other than %q", limits.Pool)
	}
	return name, nil
}

// withEnvBlock falls back on the variables that the configuration itself sets.
func withEnvBlock(config *tree.Node, getenv func(string) string) func(string) string {
	env := config.Member("env")
	return func(name string) string {
		own := cmp.Or(env.Member(name), env.Member("vars").Member(name))
		if strings.TrimSpace(getenv(name)) != "" || own == nil || own.Kind != tree.String || variable.MatchString(own.Text) {
			return getenv(name)
		}
		return own.Text
	}
}

// expandVariables is applied only to the strings that we use: a sidecar is
// rightly started without the gateway's secrets.
func expandVariables(node *tree.Node, getenv func(string) string) (string, error) {
	var err error
	budget := maxPathLength
	text := variable.ReplaceAllStringFunc(node.Text, func(reference string) string {
		name := reference[len("${") : len(reference)-len("}")]
		value := getenv(name)
		switch budget -= len(value); {
		case err != nil:
		case value == "":
			err = node.Errorf("the variable %.64s is not set; set it for this program too", name)
		case budget < 0:
			err = node.Errorf("the variable %.64s makes this text too long; check its value", name)
		default:
			return value
		}
		return ""
	})
	return text, err
}

func isSet(node *tree.Node) bool { return node != nil && node.Kind != tree.Null }
