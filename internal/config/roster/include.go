package roster

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/config/textfile"
	"github.com/lubdub-go/lubdub/internal/config/tree"
)

const (
	includeKey = "$include"

	// OpenClaw's own limits.
	maxIncludeDepth = 10
	maxFileSize     = 2 << 20

	// Ours. A file counts each time it is included, since a few small files that
	// include each other many times would otherwise grow without bound.
	maxIncludes   = 5000
	maxTotalSize  = 8 << 20
	maxPathLength = 4096
)

// loader reads a configuration with everything that it includes.
type loader struct {
	getenv func(string) string
	roots  []string // includes must stay inside one of these; the first is the configuration's folder
	open   []string // the real paths of the files being read, outermost first

	includes, bytes int
}

func loadConfig(path string, getenv func(string) string) (*tree.Node, error) {
	l := &loader{getenv: getenv, roots: includeRoots(path, getenv)}
	return l.file(path, realPath(path))
}

func (l *loader) file(path, real string) (*tree.Node, error) {
	data, err := textfile.Read(path, maxFileSize)
	if err != nil {
		return nil, err
	}
	l.bytes += len(data)
	text, err := textfile.Decode(data)
	if err != nil {
		return nil, errs.Invalidf("%s: %w", path, err)
	}
	root, err := tree.ParseJSON5(path, text)
	if err != nil {
		return nil, err
	}
	l.open = append(l.open, real)
	defer func() { l.open = l.open[:len(l.open)-1] }()
	return root, l.resolve(root)
}

// resolve replaces each object that has an $include with what it stands for.
func (l *loader) resolve(node *tree.Node) error {
	directive := node.Member(includeKey)
	if node.Kind == tree.Object {
		node.Children = ownMembers(node)
	}
	for _, child := range node.Children {
		if err := l.resolve(child); err != nil {
			return err
		}
	}
	if directive == nil {
		return nil
	}
	included, err := l.includeAll(directive)
	if err != nil {
		return err
	}
	if len(node.Children) > 0 {
		if included.Kind != tree.Object {
			return directive.Errorf("$include has keys beside it, but its file is not an object; move those keys")
		}
		included = merge([]*tree.Node{included, node})
	}
	included.Key = node.Key
	*node = *included
	return nil
}

func (l *loader) includeAll(directive *tree.Node) (*tree.Node, error) {
	targets := []*tree.Node{directive}
	if directive.Kind == tree.List {
		targets = directive.Children
	}
	layers := []*tree.Node{{Position: directive.Position, Kind: tree.Object}}
	for _, target := range targets {
		layer, err := l.include(target)
		if err != nil {
			return nil, err
		}
		layers = append(layers, layer)
	}
	return merge(layers), nil
}

func (l *loader) include(target *tree.Node) (*tree.Node, error) {
	path, err := l.pathOf(target)
	if err != nil {
		return nil, err
	}
	real := realPath(path)
	info, statErr := os.Stat(real)
	switch l.includes++; {
	case !slices.ContainsFunc(l.roots, func(root string) bool { return isInside(root, real) }):
		return nil, target.Errorf("the included %.200q is outside %s; move it there, or set OPENCLAW_INCLUDE_ROOTS",
			target.Text, l.roots[0])
	case statErr != nil || !info.Mode().IsRegular(): // opening a pipe could block for ever
		return nil, target.Errorf("the included %.200q is not a file; check the path, which starts at this file's folder",
			target.Text)
	case slices.Contains(l.open, real):
		return nil, target.Errorf("including %.200q makes a cycle; remove this $include", target.Text)
	case len(l.open) > maxIncludeDepth:
		return nil, target.Errorf("includes nest more than %d levels deep; join some of the files", maxIncludeDepth)
	case l.includes > maxIncludes || l.bytes > maxTotalSize:
		return nil, target.Errorf("includes add up to more than %d files or %d bytes; include fewer", maxIncludes, maxTotalSize)
	}
	return l.file(path, real)
}

func isInside(folder, path string) bool {
	relative, err := filepath.Rel(folder, path)
	return err == nil && filepath.IsLocal(relative)
}

func (l *loader) pathOf(target *tree.Node) (string, error) {
	if target.Kind != tree.String || target.Text == "" || len(target.Text) > maxPathLength {
		return "", target.Errorf("$include needs a path in quotes, or a list of paths")
	}
	path, err := expandVariables(target, l.getenv)
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(target.File), path)
	}
	return filepath.Clean(path), err
}

// realPath follows links. For a missing file, it follows those of its folder.
func realPath(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	if real, err := filepath.EvalSymlinks(path); err == nil {
		return real
	}
	if folder, err := filepath.EvalSymlinks(filepath.Dir(path)); err == nil {
		return filepath.Join(folder, filepath.Base(path))
	}
	return path
}
