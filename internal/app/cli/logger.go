package cli

import (
	"cmp"
	"io"
	"log/slog"
	"os"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/secret"
)

// NewLogger returns a logger in the format of --log-format, else of LUBDUB_LOG_FORMAT, else text.
func NewLogger(w io.Writer, format string) (*slog.Logger, error) {
	masker := secret.New(os.Environ())
	options := &slog.HandlerOptions{ReplaceAttr: func(groups []string, attr slog.Attr) slog.Attr {
		if len(groups) == 0 && attr.Key == slog.MessageKey {
			attr.Key = "message"
		}
		return masked(masker, attr)
	}}
	var handler func(io.Writer) slog.Handler
	switch format = human.Tidy(cmp.Or(format, Getenv("LUBDUB_LOG_FORMAT"), "text")); format {
	case "text":
		handler = func(w io.Writer) slog.Handler { return slog.NewTextHandler(w, options) }
	case "json":
		handler = func(w io.Writer) slog.Handler { return slog.NewJSONHandler(w, options) }
	default:
		return nil, errs.Invalidf("%.64q is not a log format", format).
			WithHint("Set --log-format or LUBDUB_LOG_FORMAT to text or json.")
	}
	if stream, ok := w.(*LogStream); ok {
		stream.setFormat(handler)
	}
	return slog.New(handler(w)), nil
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
