//go:build unix

package shipped

import (
	"net"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/test/programtest"
)

func TestTheDeployGuidePrintsWhatItShows(t *testing.T) {
	t.Parallel()
	need(t, "openssl")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, listener.Close())
	script, shown := programtest.Session(t, "docs/guides/deploy.md")
	script = strings.ReplaceAll(script, "127.0.0.1:8000", listener.Addr().String())
	script = "exec 2>&1; trap 'kill $v1 $v3 $monitor 2>/dev/null' EXIT\n" + script

	agesAndPadding := regexp.MustCompile(` +(?:[\d.]+m?s +)*`)
	printed := agesAndPadding.ReplaceAllString(programtest.New(t).OK("sh", "-c", script), " ")
	for line := range strings.Lines(shown) {
		_, rest, found := strings.Cut(printed, agesAndPadding.ReplaceAllString(line, " "))
		require.True(t, found, "the guide shows %q, but what follows is:\n%s", line, printed)
		printed = rest
	}
}
