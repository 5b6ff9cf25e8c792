// Package cli has what the three programs share: flags, logs, signals and messages.
package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"github.com/lubdub-go/lubdub/internal/config/textfile"
	"github.com/lubdub-go/lubdub/internal/errs"
	"github.com/lubdub-go/lubdub/internal/human"
	"github.com/lubdub-go/lubdub/internal/secret"
)

// version is set by the release script.
var version string

// Version returns the release, or what the Go toolchain knows of the build.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" && info.Main.Version != "(devel)" {
		return cmp.Or(info.Main.Version, "devel")
	}
	return cmp.Or(version, "devel")
}

// Getenv returns a variable without the spaces and quotes that env files leave around it.
func Getenv(name string) string { return textfile.Setting(os.Getenv(name)) }

// ChildEnv returns this program's environment with additions, for a command
// that has to reach the same store. dbFlag is the value of --db.
func ChildEnv(dbFlag string, more ...string) []string {
	env := append(os.Environ(), more...)
	if dbFlag == "" {
		return env
	}
	if absolute, err := filepath.Abs(dbFlag); err == nil && !strings.HasPrefix(dbFlag, "~/") {
		dbFlag = absolute
	}
	// NEO4J_* is left alone, since the command may have its own use for it.
	return append(env, "LUBDUB_DB="+dbFlag, "LUBDUB_PARENT_DB="+dbFlag)
}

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

// UntilStopped returns a context that SIGTERM or SIGINT ends. A later signal ends the program at once, but not one within
// a second: a stop that signals every process of a service arrives twice, because the sidecar passes its own on.
func UntilStopped() (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, stop) })
	return ctx, stop
}

// Usagef returns the error for a command line that makes no sense.
func Usagef(command, format string, args ...any) error {
	return errs.Invalidf("%s", fmt.Sprintf(format, args...)).WithHint("Run `%s --help`.", command)
}
