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
	if testing.Short() {
		t.Skip("it waits for three gates")
	}
	t.Parallel()
	need(t, "openssl")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, listener.Close())
	page := strings.ReplaceAll(read(t, inCheckout("docs/guides/deploy.md")), "127.0.0.1:8000", listener.Addr().String())

	script, shown := "exec 2>&1; trap 'kill $v1 $v3 $monitor 2>/dev/null' EXIT\n", []string(nil)
	for _, block := range regexp.MustCompile("(?s)```console\n(.*?)```").FindAllStringSubmatch(page, -1) {
		for line := range strings.Lines(block[1]) {
			if command, ok := strings.CutPrefix(line, "$ "); ok {
				script += command
			} else {
				shown = append(shown, line)
			}
		}
	}
	require.NotEmpty(t, shown)

	agesAndPadding := regexp.MustCompile(` +(?:[\d.]+m?s +)*`)
	printed := agesAndPadding.ReplaceAllString(programtest.New(t).OK("sh", "-c", script), " ")
	for _, line := range shown {
		_, rest, found := strings.Cut(printed, agesAndPadding.ReplaceAllString(line, " "))
		require.True(t, found, "the guide shows %q, but what follows is:\n%s", line, printed)
		printed = rest
	}
}
