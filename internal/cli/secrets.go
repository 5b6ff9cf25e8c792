package cli

import (
	"log/slog"

	"github.com/lubdub-go/lubdub/internal/secret"
)

// Conceal is for a program that runs users' commands. Where the system refuses, the program goes on with a warning.
func Conceal(log *slog.Logger) {
	if err := secret.Conceal(); err != nil {
		log.Warn("commands may be able to read this process's secrets in /proc",
			"error", err, "next", "Run them as another user.")
	}
}

// masked takes secrets out of the text or the error in a log's attribute.
func masked(masker *secret.Masker, attr slog.Attr) slog.Attr {
	switch value := attr.Value.Any().(type) {
	case string:
		return slog.String(attr.Key, masker.Mask(value))
	case error:
		return slog.String(attr.Key, masker.Mask(value.Error()))
	}
	return attr
}
