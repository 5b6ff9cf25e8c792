// Package trouble logs a loop's failures without flooding the log.
package trouble

import (
	"context"
	"log/slog"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/duration"
)

// remindEvery is how long lasting trouble goes unmentioned.
const remindEvery = 5 * time.Minute

// Log reports when something starts to fail, now and then while it does, and when it recovers.
// One goroutine uses it.
type Log struct {
	log               *slog.Logger
	failed, recovered string
	since, mentioned  time.Time
}

// New returns a Log with its two messages.
func New(log *slog.Logger, failed, recovered string) *Log {
	return &Log{log: log, failed: failed, recovered: recovered}
}

// Note takes the outcome of one try. A try that ctx cut short is no news.
func (l *Log) Note(ctx context.Context, err error) {
	switch now := time.Now(); {
	case ctx.Err() != nil:
	case err == nil && !l.since.IsZero():
		l.log.Info(l.recovered, "after", duration.Rough(now.Sub(l.since)))
		l.since, l.mentioned = time.Time{}, time.Time{}
	case err != nil && now.Sub(l.mentioned) >= remindEvery:
		if l.since.IsZero() {
			l.since = now
		}
		l.mentioned = now
		l.log.Warn(l.failed, Attrs(err)...)
	}
}

// Attrs splits an error into its cause and, if it has a second line, the next step.
func Attrs(err error) []any {
	if cause, next, ok := strings.Cut(err.Error(), "\n"); ok {
		return []any{"error", cause, "next", next}
	}
	return []any{"error", err.Error()}
}
