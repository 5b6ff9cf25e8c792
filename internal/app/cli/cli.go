// Package cli has what the three programs share: flags, logs, signals and messages.
package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/config/textfile"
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
