package roster

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/lubdub-go/lubdub/internal/config/tree"
	"github.com/lubdub-go/lubdub/internal/limits"
	"github.com/lubdub-go/lubdub/internal/policy"
)

const configName = "openclaw.json"

var variable = regexp.MustCompile(`\$\{[A-Z_][A-Z0-9_]*\}`)

// DefaultOpenClawPath returns where OpenClaw itself looks for its configuration.
func DefaultOpenClawPath(getenv func(string) string) string {
	if path := strings.TrimSpace(getenv("OPENCLAW_CONFIG_PATH")); path != "" {
		return expandHome(path, getenv)
	}
	folder := cmp.Or(strings.TrimSpace(getenv("OPENCLAW_STATE_DIR")), "~/.openclaw")
	return filepath.Join(expandHome(folder, getenv), configName)
}

// OpenClaw returns the agents of the OpenClaw configuration at path, which may
// also be its folder. The files hold secrets, so errors quote nothing from them
// but the names of included files and of unset variables.
func OpenClaw(path string, getenv func(string) string) ([]string, error) {
	path = expandHome(path, getenv)
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = filepath.Join(path, configName)
	}
	config, err := loadConfig(path, getenv)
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

func agentName(id *tree.Node, getenv func(string) string) (string, error) {
	text, err := expandVariables(id, getenv)
	if err != nil {
		return "", err
	}
	name := strings.ToLower(strings.TrimSpace(text))
	if limits.AgentName(name) != nil { // its message would quote the file
		return "", id.Errorf("lubdub cannot use this agent id; give it 1 to %d bytes, "+
			"no comma or invisible character, and a name other than %q", limits.MaxName, limits.Pool)
	}
	return name, nil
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

// expandHome does what no shell has done for a path in an env file or after --flag=.
func expandHome(path string, getenv func(string) string) string {
	home := cmp.Or(getenv("HOME"), getenv("USERPROFILE"))
	if home != "" && (path == "~" || strings.HasPrefix(filepath.ToSlash(path), "~/")) {
		return filepath.Join(home, path[1:])
	}
	return path
}
