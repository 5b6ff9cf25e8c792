package cli_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/cli"
)

func TestRedactFindsEachWebhookAndThePasswordInItsFile(t *testing.T) {
	file := filepath.Join(t.TempDir(), "password")
	require.NoError(t, os.WriteFile(file, []byte("\uFEFFhunter22\r\n"), 0o600))
	t.Setenv("NEO4J_PASSWORD_FILE", file)
	t.Setenv("LUBDUB_WEBHOOK", "https://a.example/one https://b.example/two")
	assert.Equal(t, "login [NEO4J_PASSWORD] at [LUBDUB_WEBHOOK]", cli.Redact("login hunter22 at https://b.example/two"))
}
