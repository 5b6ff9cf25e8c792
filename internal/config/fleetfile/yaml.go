package fleetfile

import (
	"cmp"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/lubdub-go/lubdub/internal/config/textfile"
	"github.com/lubdub-go/lubdub/internal/config/tree"
)

var (
	blankLine   = regexp.MustCompile(`(?m)^[ \t]*\t[ \t]*(#|$)`)
	tabIndent   = regexp.MustCompile(`(?m)^ *\t`)
	controlChar = regexp.MustCompile(`[\x00-\x08\x0B-\x1F\x7F-\x84\x86-\x9F]`)
	version12   = regexp.MustCompile(`(?m)^(%YAML[ \t]+1\.)2\b`)
	yamlFailure = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)
)

// parseYAML returns the one document of text, or nil if there is none.
func parseYAML(text string) (*tree.Node, error) {
	if err := checkBeforeParsing(text); err != nil {
		return nil, err
	}
	// Web pages and editors leave no-break spaces and tabs that nobody sees, but YAML does.
	text = blankLine.ReplaceAllString(strings.ReplaceAll(text, "\u00A0", " "), "$1")
	// The library takes only 1.1. The versions differ in the types of values, and those are all read as text here.
	text = version12.ReplaceAllString(text, "${1}1")

	var root *tree.Node
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return root, nil
		} else if err != nil {
			return nil, syntaxError(text, err)
		}
		switch content := document.Content[0]; {
		case content.Tag == "!!null":
		case root != nil:
			return nil, at(document.Line).Errorf("a second YAML document starts here; join the two and remove the ---")
		default:
			var err error
			if root, err = newExpander().node(content, 0); err != nil {
				return nil, err
			}
		}
	}
}

// checkBeforeParsing covers what the YAML library does badly: it reports control
// characters without a line, and builds a tree of any size before we can count it.
func checkBeforeParsing(text string) error {
	if found := controlChar.FindStringIndex(text); found != nil {
		return at(textfile.LineAt(text, found[0])).Errorf("found the control character %q; remove it", text[found[0]:found[1]])
	}
	marks := 0
	for _, mark := range []string{",", "[", "{", ":", "?", "- ", "-\t", "-\n"} {
		marks += strings.Count(text, mark)
	}
	if marks > tree.MaxValues {
		return at(1).TooMany()
	}
	return nil
}

func syntaxError(text string, err error) error {
	part := yamlFailure.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(cmp.Or(part[1], "1"))
	if tab := tabIndent.FindStringIndex(text); tab != nil && textfile.LineAt(text, tab[0]) <= line+1 {
		return at(textfile.LineAt(text, tab[0])).Errorf("YAML cannot be indented with tabs; use spaces")
	}
	if anchor, ok := strings.CutPrefix(part[2], "unknown anchor '"); ok {
		alias := "*" + strings.TrimSuffix(anchor, "' referenced")
		line = textfile.LineAt(text, max(0, strings.Index(text, alias)))
		return at(line).Errorf("the alias %.64s has no anchor above it; add one, or quote the text", alias)
	}
	return at(line).Errorf("not valid YAML (%.200s); check the indentation, quotes and brackets from here on", part[2])
}

func at(line int) tree.Position { return tree.Position{Line: line} }

// expander resolves aliases and merge keys. An alias shares its anchor's nodes
// but is charged their full size, so a bomb is refused without being built.
type expander struct {
	spent   size
	anchors map[*yaml.Node]expansion
}

type size struct{ values, bytes int }

type expansion struct {
	node *tree.Node
	size size
}

func newExpander() *expander { return &expander{anchors: map[*yaml.Node]expansion{}} }

func (e *expander) node(source *yaml.Node, depth int) (*tree.Node, error) {
	if source.Kind == yaml.AliasNode {
		return e.alias(source)
	}
	node := &tree.Node{Position: at(source.Line)}
	switch {
	case depth > tree.MaxDepth:
		return nil, node.TooDeep()
	case !strings.HasPrefix(source.Tag, "!!"):
		return nil, node.Errorf("the YAML tag %.64q is not supported; write the value itself", source.Tag)
	}
	before := e.spent
	e.spent = size{before.values + 1, before.bytes + len(source.Value)}

	var err error
	switch {
	case source.Kind == yaml.MappingNode:
		node.Kind = tree.Object
		node.Children, err = e.members(source.Content, depth+1)
	case source.Kind == yaml.SequenceNode:
		node.Kind = tree.List
		node.Children, err = e.items(source.Content, depth+1)
	case source.Tag != "!!null":
		node.Kind, node.Text = tree.String, source.Value
	}
	if source.Anchor != "" {
		e.anchors[source] = expansion{node, size{e.spent.values - before.values, e.spent.bytes - before.bytes}}
	}
	return node, err
}

func (e *expander) alias(source *yaml.Node) (*tree.Node, error) {
	here := at(source.Line)
	anchor, finished := e.anchors[source.Alias]
	if !finished {
		return nil, here.Errorf("the alias *%.64s is inside its own anchor; write the value out", source.Value)
	}
	e.spent = size{e.spent.values + anchor.size.values, e.spent.bytes + anchor.size.bytes}
	if e.spent.values > tree.MaxValues || e.spent.bytes > MaxSize {
		return nil, here.Errorf("aliases expand the file beyond %d values or %d bytes; use fewer", tree.MaxValues, MaxSize)
	}
	return &tree.Node{Position: here, Kind: anchor.node.Kind, Text: anchor.node.Text, Children: anchor.node.Children}, nil
}

func (e *expander) items(sources []*yaml.Node, depth int) ([]*tree.Node, error) {
	items := make([]*tree.Node, len(sources))
	for i, source := range sources {
		var err error
		if items[i], err = e.node(source, depth); err != nil {
			return nil, err
		}
	}
	return items, nil
}

// members reads keys and values, which alternate in sources.
func (e *expander) members(sources []*yaml.Node, depth int) ([]*tree.Node, error) {
	nodes, err := e.items(sources, depth)
	if err != nil {
		return nil, err
	}
	var members, bases []*tree.Node
	for i := 0; i < len(nodes); i += 2 {
		key, value := nodes[i], nodes[i+1]
		switch isMerge := sources[i].Tag == "!!merge"; {
		case isMerge && value.Kind == tree.List:
			bases = append(bases, value.Children...)
		case isMerge:
			bases = append(bases, value)
		case key.Kind != tree.String:
			return nil, key.Errorf("a key has to be text; put it in quotes, or fill in the template")
		default:
			value.Position, value.Key = key.Position, key.Text
			members = append(members, value)
		}
	}
	return inherit(members, bases)
}

// inherit adds what members lack from bases, of which the first wins.
func inherit(members, bases []*tree.Node) ([]*tree.Node, error) {
	if len(bases) == 0 {
		return members, nil
	}
	present := map[string]bool{}
	for _, member := range members {
		present[member.Key] = true
	}
	for _, base := range bases {
		if base.Kind != tree.Object {
			return nil, base.Errorf("<< merges only sections of keys; point it at one")
		}
		for _, member := range base.Children {
			if !present[member.Key] {
				present[member.Key] = true
				members = append(members, member)
			}
		}
	}
	return members, nil
}
