//go:build linux

package work

import (
	"context"
	"errors"
	"log/slog"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/host"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
)

func TestSilenceAfterASuccessIsNoFailure(t *testing.T) {
	f := fleettest.Stopped(t)
	f.Add("job")
	ctx, stop := context.WithCancelCause(t.Context())
	defer stop(nil)
	// A daemon keeps the pipes open. Its word on stderr, once the command is gone, stands in for the timer.
	const script = `cd "$0"; mkfifo apart
setsid sh -c "echo > apart; while kill -0 $$ 2>/dev/null; do sleep 0.05; done; echo gone >&2" &
read -r _ < apart; echo done`
	command := Command{Log: slog.New(slog.DiscardHandler),
		Argv: []string{"sh", "-c", script, t.TempDir()}, Stderr: writerFunc(func([]byte) { stop(errors.New("silent")) })}
	result, err := command.Handle(host.WithSession(ctx, &host.Session{API: host.NewVerbs(f.DB, "", "")}), f.Claim("main"))
	require.NoError(t, err)
	assert.Equal(t, "done\n", result)
}
