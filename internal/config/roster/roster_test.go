package roster_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/config/roster"
)

func TestParseList(t *testing.T) {
	for _, text := range []string{
		"main,Ops", " main , Ops ,", ",main,,Ops", `"main,Ops"`, `'main', 'Ops'`, "“main, Ops”", "main,Ops\r",
		"main\r\nOps\r\n", "main,Ops,main", `["main", "Ops"]`, "\uFEFFmain，Ops",
	} {
		got, err := roster.ParseList(text)
		require.NoError(t, err, text)
		assert.Equal(t, []string{"main", "Ops"}, got, text)
	}
	got, err := roster.ParseList("data analyst,")
	require.NoError(t, err)
	assert.Equal(t, []string{"data analyst"}, got)
}

func TestParseListRefuses(t *testing.T) {
	for text, want := range map[string]string{
		"": "is empty", " , ,\n": "is empty", `""`: "is empty", "[]": "is empty",
		"main ops": "put commas between names", "main;ops": "put commas between names",
		"main,any": "shared pool", "a\x00b": "invisible", strings.Repeat("a", 201): "the limit is 200",
	} {
		_, err := roster.ParseList(text)
		require.ErrorIs(t, err, errs.ErrInvalid, text)
		assert.ErrorContains(t, err, want)
	}
}

func FuzzParseList(f *testing.F) {
	for _, seed := range []string{"main,ops", `["a", 'b c',]`, "a\r\nb,a"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		names, err := roster.ParseList(text)
		requireRosterOrRefusal(t, names, err)
		if err == nil {
			again, err := roster.ParseList(strings.Join(names, ",") + ",")
			require.NoError(t, err)
			require.Equal(t, names, again)
		}
	})
}

func requireRosterOrRefusal(t *testing.T, names []string, err error) {
	t.Helper()
	if err != nil {
		require.ErrorIs(t, err, errs.ErrInvalid)
		return
	}
	require.NotEmpty(t, names)
	for i, name := range names {
		require.NoError(t, limits.AgentName(name))
		require.NotContains(t, names[:i], name)
	}
}
