package secret_test

import (
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/base/secret"
)

const sixteen = "0123456789abcdef"

func TestWhatIsMasked(t *testing.T) {
	for name, c := range map[string]struct{ variable, text, inResult, inError string }{
		"a key":           {"A_KEY=" + sixteen, "<" + sixteen + sixteen + ">", "<[A_KEY][A_KEY]>", ""},
		"lower case":      {"npm_token=" + sixteen, sixteen, "[npm_token]", ""},
		"one too short":   {"A_SECRET=" + sixteen[1:], sixteen, sixteen, ""},
		"short in runes":  {"A_SECRET=éééééééé", "éééééééé", "éééééééé", ""},
		"another name":    {"KEYBOARD=" + sixteen, sixteen, sixteen, ""},
		"an env file's":   {"A_PASSWORD=\"" + sixteen + "\"\r", sixteen, "[A_PASSWORD]", ""},
		"escaped in JSON": {"A_KEY=01234567\n\"89abcdef", `{"out":"01234567\n\"89abcdef"}`, `{"out":"[A_KEY]"}`, ""},
		"other bytes":     {"A_KEY=" + sixteen, "\xff\r\n" + sixteen + "\x00", "\xff\r\n[A_KEY]\x00", ""},
		"a short own one": {"NEO4J_PASSWORD=password", "a password", "a password", "a [NEO4J_PASSWORD]"},
		"a tiny own one":  {"NEO4J_PASSWORD=neo4j", "neo4j", "neo4j", ""},

		"a URL's password":       {"DATABASE_URL=pg://u:pw@db/x", "pw, pg://u:pw@db", "pw, pg://u:[DATABASE_URL]@db", ""},
		"a long one, decoded":    {"DSN=pg://u:" + sixteen + "%21@db", "bad " + sixteen + "!", "bad [DSN]", ""},
		"an unknown URL's":       {"A=", "at pg://u:p@w@db/x", "at pg://u:p@w@db/x", "at pg://u:[password]@db/x"},
		"a port, and an @ later": {"A=", "http://host:80/to/a@b.c", "http://host:80/to/a@b.c", ""},
		"a key in a query":       {"A=", "/v1?key=" + sixteen + "&a=1", "/v1?key=" + sixteen + "&a=1", "/v1?key=[key]&a=1"},
		"a vendor's prefix":      {"A=", "sk-" + sixteen + sixteen, "sk-" + sixteen + sixteen, "[key]"},
		"a word like one":        {"A=", "task-" + sixteen + sixteen, "task-" + sixteen + sixteen, ""},

		"each webhook": {"LUBDUB_WEBHOOK=http://a.test/123 http://b.test/456", "http://b.test/456", "[LUBDUB_WEBHOOK]", ""},
	} {
		if c.inError == "" {
			c.inError = c.inResult
		}
		assert.Equal(t, c.inResult, secret.New([]string{c.variable}).Mask(c.text), name)
		assert.Equal(t, c.inError, secret.ForErrors([]string{c.variable}).Mask(c.text), name)
		assert.Equal(t, c.inError, secret.ForErrors([]string{c.variable}).Mask(c.inError), "%s, masked by both sides", name)
	}
}

func TestMaskFindsThePasswordInItsFile(t *testing.T) {
	file := filepath.Join(t.TempDir(), "password")
	require.NoError(t, os.WriteFile(file, []byte("\uFEFFhunter22\r\n"), 0o600))
	t.Setenv("NEO4J_PASSWORD_FILE", file)
	assert.Equal(t, "login [NEO4J_PASSWORD] from "+file, secret.Mask("login hunter22 from "+file))
}

func TestAStreamIsMaskedHoweverItIsSplit(t *testing.T) {
	masker := secret.New([]string{"A_KEY=" + sixteen, "LONGER_KEY=" + sixteen + "gh", "SAME_KEY=" + strings.Repeat("0", 16)})
	pieces := []string{sixteen, sixteen[:9], "gh", "g", "000000", "\n"}
	dice := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		var text, out strings.Builder
		for range dice.IntN(12) {
			text.WriteString(pieces[dice.IntN(len(pieces))])
		}
		w := masker.Writer(&out)
		for rest := text.String(); rest != ""; {
			n, err := io.WriteString(w, rest[:1+dice.IntN(min(len(rest), 20))])
			require.NoError(t, err)
			rest = rest[n:]
		}
		require.NoError(t, w.Close())
		require.Equal(t, masker.Mask(text.String()), out.String())
		require.NotContains(t, out.String(), sixteen)
	}
	assert.Equal(t, "[LONGER_KEY] [A_KEY]g", masker.Mask(sixteen+"gh "+sixteen+"g"))
}

func TestAStreamHoldsBackOnlyWhatMayBeASecret(t *testing.T) {
	var out strings.Builder
	_, err := io.WriteString(secret.New([]string{"A_KEY=" + sixteen}).Writer(&out), "a line\n0123")
	require.NoError(t, err)
	assert.Equal(t, "a line\n", out.String())
}

func TestWithhold(t *testing.T) {
	const token = "LUBDUB_WITHHELD_FOR_URL=1"
	env := []string{"LUBDUB_TOKEN=a", "NEO4J_PASSWORD=b", "NEO4J_PASSWORD_FILE=", "VENDOR_KEY=c"}
	assert.Equal(t, []string{token, "LUBDUB_WITHHELD=NEO4J_PASSWORD", "VENDOR_KEY=c"}, secret.Withhold(env, nil))
	assert.Equal(t, []string{token, "NEO4J_PASSWORD=b", "VENDOR_KEY=c"}, secret.Withhold(env, []string{"NEO4J_PASSWORD"}))
}
