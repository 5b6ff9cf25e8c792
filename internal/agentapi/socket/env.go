package socket

import (
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/lubdub-go/lubdub/internal/config/textfile"
)

// storeVariable records which store the socket's server has named to its child.
const storeVariable = "LUBDUB_SOCKET_STORE"

func namingStore() []string {
	return []string{"LUBDUB_DB", "NEO4J_URI", "NEO4J_DATABASE", "LUBDUB_URL"}
}

// Offer returns a child's environment with a socket in it.
func Offer(env []string, path string) []string {
	store := url.Values{"LUBDUB_DB": {""}}
	for _, variable := range env {
		if name, value, _ := strings.Cut(variable, "="); slices.Contains(namingStore(), name) {
			store.Set(name, value)
		}
	}
	return append(slices.Clip(env), Variable+"="+path, storeVariable+"="+store.Encode())
}

// Offered returns the socket that the environment names, or "" if it has since been pointed at another store.
func Offered() string {
	store, _ := url.ParseQuery(os.Getenv(storeVariable))
	for _, name := range namingStore() {
		if name == "LUBDUB_URL" && os.Getenv("LUBDUB_DB")+os.Getenv("NEO4J_URI")+os.Getenv("LUBDUB_WITHHELD") != "" {
			continue // those win over it
		}
		if value := os.Getenv(name); len(store) > 0 && value != "" && value != store.Get(name) {
			return ""
		}
	}
	return textfile.Setting(os.Getenv(Variable))
}

// OfferedByParent reports whether the socket's server started this program, and so has shown it its store.
func OfferedByParent() bool { return os.Getenv(storeVariable) != "" }
