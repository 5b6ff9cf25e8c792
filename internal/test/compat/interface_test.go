package compat

import (
	"encoding/json"
	"flag"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/test/programtest"
)

var record = flag.Bool("record", false, "add what is new to testdata; nothing recorded is ever removed")

var jsonTag = regexp.MustCompile(`json:"[^"]*"`)

const module = "github.com/lubdub-go/lubdub/"

func TestTheInterfaceOnlyGrows(t *testing.T) {
	const file = "testdata/api.txt"
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	recorded := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
	sh := programtest.New(t)
	current := slices.Concat(goInterface(t), commandLines(sh), httpInterface(t, sh))

	without := func(lines, others []string) []string {
		return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) })
	}
	assert.Empty(t, without(recorded, current), "released programs depend on these")
	if *record {
		all := slices.Compact(slices.Sorted(slices.Values(append(recorded, current...))))
		require.NoError(t, os.WriteFile(file, []byte(strings.Join(all, "\n")+"\n"), 0o600))
		return
	}
	assert.Empty(t, without(current, recorded), "these are new; if they are to be kept for ever, run this test with -record")
}

func goList(t *testing.T, args ...string) []string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", append([]string{"list", "-buildvcs=false"}, args...)...)
	cmd.Dir, cmd.Stderr = programtest.Root(), os.Stderr
	output, err := cmd.Output()
	require.NoError(t, err)
	return strings.Split(strings.TrimSpace(string(output)), "\n")
}

// goInterface returns a line for each exported name, field and method.
func goInterface(t *testing.T) (lines []string) {
	compiled := map[string]string{}
	for _, line := range goList(t, "-export", "-f", "{{.ImportPath}} {{.Export}}", "./pkg/...") {
		path, file, _ := strings.Cut(line, " ")
		compiled[path] = file
	}
	from := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(compiled[path])
	})
	for path := range compiled {
		pkg, err := from.Import(path)
		require.NoError(t, err)
		for _, name := range pkg.Scope().Names() {
			if object := pkg.Scope().Lookup(name); object.Exported() {
				for _, feature := range features(object) {
					assert.NotContains(t, feature, module+"internal", "callers cannot name an internal type")
					lines = append(lines, fmt.Sprintf("go %s.%s%s", strings.TrimPrefix(path, module), name, feature))
				}
			}
		}
	}
	return lines
}

func features(object types.Object) []string {
	switch object := object.(type) {
	case *types.Const:
		return []string{fmt.Sprintf(" const %s = %s", typeName(object.Type()), object.Val().ExactString())}
	case *types.TypeName:
		return typeFeatures(object.Type().(*types.Named))
	default:
		return []string{" " + typeName(object.Type())}
	}
}

func typeFeatures(named *types.Named) (found []string) {
	if fields, ok := named.Underlying().(*types.Struct); ok {
		found = append(found, " type struct")
		for i := range fields.NumFields() {
			if field := fields.Field(i); field.Exported() {
				found = append(found, strings.TrimSpace(fmt.Sprintf(".%s field %s %s", field.Name(),
					typeName(field.Type()), jsonTag.FindString(fields.Tag(i)))))
			}
		}
	} else {
		found = append(found, " type "+privateName.ReplaceAllString(typeName(named.Underlying()), "*private"))
	}
	for method := range named.Methods() {
		if method.Exported() {
			found = append(found, fmt.Sprintf(".%s method of %s %s", method.Name(),
				typeName(method.Signature().Recv().Type()), typeName(method.Type())))
		}
	}
	return found
}

var privateName = regexp.MustCompile(`\*\w+\.[a-z]\w*`)

// typeName leaves out parameters' names, which callers do not depend on.
func typeName(t types.Type) string {
	if signature, ok := t.(*types.Signature); ok {
		unnamed := func(tuple *types.Tuple) *types.Tuple {
			var variables []*types.Var
			for v := range tuple.Variables() {
				variables = append(variables, types.NewParam(token.NoPos, nil, "", v.Type()))
			}
			return types.NewTuple(variables...)
		}
		t = types.NewSignatureType(nil, nil, nil, unnamed(signature.Params()), unnamed(signature.Results()), signature.Variadic())
	}
	return types.TypeString(t, func(pkg *types.Package) string {
		if strings.HasPrefix(pkg.Path(), module+"internal") {
			return pkg.Path()
		}
		return pkg.Name()
	})
}

func commandLines(sh *programtest.Shell) (lines []string) {
	for command, help := range sh.Helps() {
		own, _, _ := strings.Cut(help, "Global Flags:")
		for _, name := range programtest.Flags(own) {
			if name != "-h" {
				lines = append(lines, "flag "+command+" "+name)
			}
		}
	}
	return lines
}

// httpInterface returns a line for each route, parameter and body property of the OpenAPI document.
func httpInterface(t *testing.T, sh *programtest.Shell) (lines []string) {
	monitor := sh.Start("lubdub", "monitor", "--listen", "127.0.0.1:0")
	monitor.Await("url=")
	address := regexp.MustCompile(`url=(http://[^\s/]+)`).FindStringSubmatch(monitor.Stderr())[1]
	response, err := http.Get(address + "/openapi.json")
	require.NoError(t, err)
	defer func() { _ = response.Body.Close() }()
	var document struct {
		Paths      map[string]map[string]struct{ Parameters []struct{ In, Name string } }
		Components struct {
			Schemas map[string]struct{ Properties map[string]any }
		}
	}
	require.NoError(t, json.NewDecoder(response.Body).Decode(&document))
	for path, operations := range document.Paths {
		for method, operation := range operations {
			route := "route " + strings.ToUpper(method) + " " + path
			lines = append(lines, route)
			for _, parameter := range operation.Parameters {
				if parameter.In != "path" {
					lines = append(lines, route+" ?"+parameter.Name)
				}
			}
		}
	}
	for name, schema := range document.Components.Schemas {
		for property := range schema.Properties {
			lines = append(lines, "schema "+name+"."+property)
		}
	}
	return lines
}
