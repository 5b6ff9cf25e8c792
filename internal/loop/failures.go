package loop

import (
	"context"
	"log/slog"
	"time"

	"github.com/lubdub-go/lubdub/internal/errs"
	"github.com/lubdub-go/lubdub/internal/human"
)

// remindEvery is how long lasting trouble goes unmentioned.
const remindEvery = 5 * time.Minute

// FailureLog reports when something starts to fail, now and then while it does, and when it recovers.
// One goroutine uses it.
type FailureLog struct {
	log               *slog.Logger
	failed, recovered string
	since, mentioned  time.Time
}

// NewFailureLog returns a FailureLog with its two messages.
func NewFailureLog(log *slog.Logger, failed, recovered string) *FailureLog {
	return &FailureLog{log: log, failed: failed, recovered: recovered}
}

// Note takes the outcome of one try. A try that ctx cut short is no news.
func (l *FailureLog) Note(ctx context.Context, err error) {
	switch now := time.Now(); {
	case ctx.Err() != nil:
	case err == nil && !l.since.IsZero():
		l.log.Info(l.recovered, "after", human.Rough(now.Sub(l.since)))
		l.since, l.mentioned = time.Time{}, time.Time{}
	case err != nil && now.Sub(l.mentioned) >= remindEvery:
		if l.since.IsZero() {
			l.since = now
		}
		l.mentioned = now
		l.log.Warn(l.failed, ErrorAttrs(err)...)
	}
}

// ErrorAttrs splits an error into its cause and, if it has a hint, the next step.
func ErrorAttrs(err error) []any {
	if hint := errs.Hint(err); hint != "" {
		return []any{"error", err.Error(), "next", hint}
	}
	return []any{"error", err.Error()}
}
