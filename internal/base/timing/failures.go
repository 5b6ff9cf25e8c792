package timing

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/human"
)

// remindEvery is how long lasting trouble goes unmentioned.
const remindEvery = 5 * time.Minute

// maxCauses keeps an error whose words never repeat from flooding the log.
const maxCauses = 8

// FailureLog reports when something starts to fail, when the cause changes, now and then while it lasts,
// and when it recovers. One goroutine uses it.
type FailureLog struct {
	log               *slog.Logger
	failed, recovered string
	since, reminded   time.Time
	causes            []string // those mentioned since reminded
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
		l.since, l.reminded = time.Time{}, time.Time{}
	case err != nil:
		l.since = cmp.Or(l.since, now)
		if now.Sub(l.reminded) >= remindEvery {
			l.reminded, l.causes = now, nil
		}
		cause := withoutDigits(err.Error()) // ports and durations differ each time
		if len(l.causes) < maxCauses && !slices.Contains(l.causes, cause) {
			l.causes = append(l.causes, cause)
			l.log.Warn(l.failed, ErrorAttrs(err)...)
		}
	}
}

func withoutDigits(text string) string {
	return strings.Join(strings.FieldsFunc(text, unicode.IsDigit), "")
}

// ErrorAttrs splits an error into its cause and, if it has a hint, the next step.
func ErrorAttrs(err error) []any {
	if hint := errs.Hint(err); hint != "" {
		return []any{"error", err.Error(), "next", hint}
	}
	return []any{"error", err.Error()}
}
