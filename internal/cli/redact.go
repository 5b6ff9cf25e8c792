package cli

import (
	"strings"

	"github.com/lubdub-go/lubdub/internal/config/storeenv"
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
	hide("NEO4J_PASSWORD", strings.TrimSpace(storeenv.PasswordInFile()))
	return text
}
