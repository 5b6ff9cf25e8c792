package cmdline

import (
	"os"
	"strings"

	"github.com/lubdub-go/lubdub/internal/textfile"
)

// Redact takes this program's secrets out of what a command says of a failure, before that is stored.
func Redact(text string) string {
	hide := func(name string, secrets ...string) {
		const shortest = 6 // anything shorter would mangle ordinary words
		for _, secret := range secrets {
			if len(secret) >= shortest {
				text = strings.ReplaceAll(text, secret, "["+name+"]")
			}
		}
	}
	hide("LUBDUB_WEBHOOK", strings.Fields(Getenv("LUBDUB_WEBHOOK"))...)
	for _, name := range []string{"LUBDUB_PING", "LUBDUB_WEBHOOK_SECRET", "LUBDUB_TOKEN", "LUBDUB_READ_TOKEN", "NEO4J_PASSWORD"} {
		hide(name, Getenv(name))
	}
	hide("NEO4J_PASSWORD", passwordInFile())
	return text
}

// passwordInFile is empty if the file cannot be read, which opening the store reports.
func passwordInFile() string {
	const maxSize = 64 << 10
	path := Getenv("NEO4J_PASSWORD_FILE")
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() { // a second read of a pipe would wait for ever
		return ""
	}
	data, _ := textfile.Read(path, maxSize)
	text, _ := textfile.Decode(data)
	return strings.TrimSpace(text)
}
