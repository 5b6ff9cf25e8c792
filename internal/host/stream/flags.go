package stream

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/lubdub-go/lubdub/internal/base/errs"
)

// Complete adds the flags that the stream needs to a command that runs the CLI itself, and refuses one that cannot print it.
// A script is left as it is.
func (f *Format) Complete(argv []string) ([]string, error) {
	program := filepath.Base(argv[0])
	switch {
	case program == f.Name:
		return f.complete(argv)
	case slices.Contains(Names(), program):
		return nil, errs.Invalidf("%s does not print the stream of %s", program, f.Name).WithHint("Use --stream %s.", program)
	}
	return argv, nil
}

// IsScript reports whether a command may do more than run the CLI. `sh -c 'exec CLI ...'` cannot.
func (f *Format) IsScript(argv []string) bool {
	byExec := len(argv) == 3 && argv[1] == "-c" && strings.HasPrefix(argv[2], "exec "+f.Name+" ")
	return filepath.Base(argv[0]) != f.Name && !byExec
}

func completeClaude(argv []string) ([]string, error) {
	if format, given := flagValue(argv, "--output-format"); given && format != "stream-json" {
		return nil, errs.Invalidf("claude prints no stream with --output-format %.64q", format).WithHint("Leave that flag out.")
	}
	var missing []string
	for _, spellings := range [][]string{{"--print", "-p"}, {"--output-format=stream-json", "--output-format"}, {"--verbose"}} {
		if _, given := flagValue(argv, spellings...); !given {
			missing = append(missing, spellings[0])
		}
	}
	return slices.Concat(argv[:1], missing, argv[1:]), nil
}

func completeCodex(argv []string) ([]string, error) {
	exec := slices.IndexFunc(argv, func(word string) bool { return word == "exec" || word == "e" })
	if exec < 0 {
		return nil, errs.Invalidf("codex prints a stream only as `codex exec`").WithHint("Add exec after codex.")
	}
	if _, given := flagValue(argv, "--json", "--experimental-json"); given {
		return argv, nil
	}
	return slices.Insert(slices.Clone(argv), exec+1, "--json"), nil
}

// flagValue finds a flag by any of its spellings, and returns what follows it.
func flagValue(argv []string, spellings ...string) (value string, given bool) {
	for i, word := range argv {
		name, value, joined := strings.Cut(word, "=")
		if !slices.Contains(spellings, name) {
			continue
		}
		if !joined && i+1 < len(argv) {
			value = argv[i+1]
		}
		return value, true
	}
	return "", false
}
