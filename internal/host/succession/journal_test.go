//go:build unix

package succession_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/host/succession"
)

func TestAJournalGoesToTheNextProcessOfItsAgentsAndStore(t *testing.T) {
	t.Setenv("LUBDUB_LOCK_DIR", t.TempDir())
	found := func(store string, agents ...string) string {
		j := succession.OpenJournal(store, agents)
		defer j.Close()
		return string(j.Load())
	}
	first := succession.OpenJournal("store", []string{"a", "b"})
	require.NoError(t, first.Save([]byte("a longer text")))
	require.NoError(t, first.Save([]byte("counts")))
	assert.Empty(t, found("store", "a", "b"), "a replica has its own")

	first.Close()
	assert.Empty(t, found("another store", "a", "b"))
	assert.Empty(t, found("store", "c"))
	assert.Equal(t, "counts", found("store", "b", "c"))
}
