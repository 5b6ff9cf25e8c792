package proxy

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var assignment = regexp.MustCompile(`(?m)(?:^|\r)[ \t]*(?:export[ \t]+)?(\w+)[ \t]*[=:][ \t]*["']?[^\s"'#]`)

// envFiles are the names that loaders read unasked. Bun, Next.js and Vite add those of a mode.
var envFiles = []string{
	".env", ".env.local", ".env.development", ".env.development.local", ".env.production", ".env.production.local",
}

// setInFiles returns the variables that a command may load from .env files, each with its file. Loaders look in
// the working folder and in their script's, and upwards from there, or where an argument such as --env-file says.
func setInFiles(command []string) map[string]string {
	const maxSize = 1 << 20
	folders, files := []string{"."}, []string(nil)
	for _, argument := range command {
		path := argument[strings.Index(argument, "=")+1:]
		if _, err := os.Stat(path); err == nil {
			folders = append(folders, filepath.Dir(path))
		}
		if strings.Contains(filepath.Base(path), ".env") {
			files = append(files, path)
		}
	}
	for _, folder := range folders {
		folder, _ = filepath.Abs(folder) // if that fails, there is nothing to find
		for below := ""; folder != below; folder, below = filepath.Dir(folder), folder {
			for _, name := range envFiles {
				files = append(files, filepath.Join(folder, name))
			}
		}
	}
	found := map[string]string{}
	for _, file := range slices.Backward(files) {
		if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() || info.Size() > maxSize {
			continue
		}
		text, _ := os.ReadFile(file) // the command could not read it either
		for _, match := range assignment.FindAllStringSubmatch(strings.TrimPrefix(string(text), "\uFEFF"), -1) {
			found[match[1]] = file
		}
	}
	return found
}
