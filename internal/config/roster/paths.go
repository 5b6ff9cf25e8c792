package roster

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
)

// Auto takes the place of a path, and means the file that OpenClaw itself would read.
const Auto = "auto"

// Locate returns the configuration that path stands for: a file, its folder, or Auto. It need not exist.
func Locate(path string, getenv func(string) string) string {
	if path == Auto {
		return locateAsOpenClaw(getenv)
	}
	path = expandHome(path, userHome(getenv))
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return firstConfigIn(path)
	}
	return path
}

func locateAsOpenClaw(getenv func(string) string) string {
	home := openClawHome(getenv)
	if path := strings.TrimSpace(getenv("OPENCLAW_CONFIG_PATH")); path != "" {
		return expandHome(path, home)
	}
	if folder := strings.TrimSpace(getenv("OPENCLAW_STATE_DIR")); folder != "" {
		return firstConfigIn(expandHome(folder, home))
	}
	return firstConfigIn(expandHome("~/.openclaw", home), expandHome("~/.clawdbot", home))
}

// firstConfigIn tries the present name and the former one. With neither, it says where a new file would go.
func firstConfigIn(folders ...string) string {
	names := []string{"openclaw.json", "clawdbot.json"}
	for _, folder := range folders {
		for _, name := range names {
			if _, err := os.Stat(filepath.Join(folder, name)); err == nil {
				return filepath.Join(folder, name)
			}
		}
	}
	return filepath.Join(folders[0], names[0])
}

// includeRoots returns the real paths of the folders from which a configuration may include files.
func includeRoots(config string, getenv func(string) string) []string {
	roots := []string{realPath(filepath.Dir(config))}
	for _, root := range filepath.SplitList(getenv("OPENCLAW_INCLUDE_ROOTS")) {
		if root = strings.TrimSpace(root); root != "" {
			roots = append(roots, realPath(expandHome(root, openClawHome(getenv))))
		}
	}
	return roots
}

func userHome(getenv func(string) string) string {
	return cmp.Or(getenv("HOME"), getenv("USERPROFILE"))
}

func openClawHome(getenv func(string) string) string {
	return expandHome(cmp.Or(strings.TrimSpace(getenv("OPENCLAW_HOME")), "~"), userHome(getenv))
}

// expandHome does what no shell has done for a path in an env file or after --flag=.
func expandHome(path, home string) string {
	if home != "" && (path == "~" || strings.HasPrefix(filepath.ToSlash(path), "~/")) {
		return filepath.Join(home, path[1:])
	}
	return path
}
