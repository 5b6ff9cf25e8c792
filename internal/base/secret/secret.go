// Package secret knows which variables hold secrets. It keeps lubdub's own from the commands that it runs,
// and takes everybody's out of text before that is stored, logged or sent.
package secret

import (
	"os"
	"slices"
	"strings"

	"github.com/lubdub-go/lubdub/internal/config/textfile"
)

// Store lists the variables that let a program into the database.
func Store() []string { return []string{"NEO4J_PASSWORD", passwordFile} }

// Own lists the variables that hold lubdub's secrets, or lead to one.
func Own() []string {
	return append(Store(), "LUBDUB_TOKEN", "LUBDUB_READ_TOKEN", webhooks, "LUBDUB_WEBHOOK_SECRET", "LUBDUB_PING")
}

const (
	passwordFile = "NEO4J_PASSWORD_FILE"
	webhooks     = "LUBDUB_WEBHOOK"
)

// Withhold returns env without lubdub's secrets, except those named in pass.
// It notes a withheld password or token, so that the command's programs use its socket, and take no other store for this one.
func Withhold(env, pass []string) (kept []string) {
	for _, variable := range env {
		switch name, value, _ := strings.Cut(variable, "="); {
		case !slices.Contains(Own(), name) || slices.Contains(pass, name):
			kept = append(kept, variable)
		case slices.Contains(Store(), name) && value != "":
			kept = append(kept, "LUBDUB_WITHHELD="+name)
		case name == "LUBDUB_TOKEN" && value != "":
			kept = append(kept, "LUBDUB_WITHHELD_FOR_URL=1")
		}
	}
	return kept
}

// Withheld names the secrets that Withhold takes out of env.
func Withheld(env, pass []string) (names []string) {
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		if value != "" && slices.Contains(Own(), name) && !slices.Contains(pass, name) {
			names = append(names, name)
		}
	}
	return names
}

// Masking a shorter value would mangle ordinary words. In an error, that is a fair price for lubdub's own secrets.
const (
	shortest    = 16
	shortestOwn = 6
)

// secretsOf returns the secrets that a variable holds or leads to, and the name to show in their place.
func secretsOf(name, value string, ownLimit int) (shown string, values []string) {
	limit := shortest
	if slices.Contains(Own(), name) {
		limit = ownLimit
	} else if !namedAsSecret(name) {
		return name, nil
	}
	switch value = textfile.Setting(value); name {
	case passwordFile:
		name, values = "NEO4J_PASSWORD", []string{strings.TrimSpace(textOf(value))}
	case webhooks:
		values = strings.Fields(value)
	default:
		values = []string{value}
	}
	return name, slices.DeleteFunc(values, func(value string) bool { return len([]rune(value)) < limit })
}

func namedAsSecret(name string) bool {
	return slices.ContainsFunc([]string{"KEY", "TOKEN", "SECRET", "PASSWORD"}, func(ending string) bool {
		return strings.HasSuffix(strings.ToUpper(name), ending)
	})
}

// textOf returns nothing for a file that cannot be read: opening the store reports that.
func textOf(path string) string {
	const maxSize = 64 << 10
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() { // a second read of a pipe would wait for ever
		return ""
	}
	data, _ := textfile.Read(path, maxSize)
	text, _ := textfile.Decode(data)
	return text
}
