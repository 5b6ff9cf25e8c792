package lubdub

import (
	"context"
	"io"
	"log/slog"
	"os"
	"slices"

	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/secret"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// always marks a record that plainLog prints although it is no warning.
var always = slog.Bool("summary", true)

// plainLog is the log of `lubdub watch`, which shares a terminal with its command: a sentence for each warning.
// Of a monitor's events it prints those about one agent, but not of its exit, which the closing line tells.
type plainLog struct {
	out     io.Writer
	agent   string
	newline string
	attrs   []slog.Attr
}

func newPlainLog(out io.Writer, stream *os.File, agent string) plainLog {
	log := plainLog{out: out, agent: agent, newline: "\n"}
	if info, err := stream.Stat(); err == nil && info.Mode()&os.ModeCharDevice != 0 {
		log.newline = "\r\n" // the command may have put the terminal in raw mode
	}
	return log
}

func (l plainLog) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelInfo }
func (l plainLog) WithGroup(string) slog.Handler                    { return l }

func (l plainLog) WithAttrs(attrs []slog.Attr) slog.Handler {
	l.attrs = slices.Concat(l.attrs, attrs)
	return l
}

func (l plainLog) Handle(_ context.Context, record slog.Record) error {
	values := map[string]string{}
	record = record.Clone()
	record.AddAttrs(l.attrs...)
	record.Attrs(func(attr slog.Attr) bool {
		values[attr.Key] = attr.Value.String()
		return true
	})
	text := record.Message
	switch code := values["code"]; {
	case values[always.Key] != "": // it may have the dashboard's link, whose token must not be masked
		_, err := io.WriteString(l.out, program+": "+human.Line(text)+l.newline)
		return err
	case record.Level < slog.LevelWarn && values["next"] == "":
		return nil
	case code == "":
	case values["subject"] != l.agent || code == string(fleet.CodeAgentDead):
		return nil
	default:
		text = code + ": " + text
	}
	if cause := values["error"]; cause != "" {
		text += ": " + cause
	}
	if next := values["next"]; next != "" {
		text += ". " + next
	}
	_, err := io.WriteString(l.out, program+": "+human.Line(secret.Mask(text))+l.newline)
	return err
}
