package sqlitestore

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/pkg/delegation"
)

func TestTheVersionChangesWithAWriteAndOnlyThen(t *testing.T) {
	db, err := Open(filepath.Join(t.TempDir(), "fleet.db"))
	require.NoError(t, err)
	defer func() { _ = db.Close() }()
	s := storeio.Backend(db).(*store)
	_, known := s.Version(t.Context())
	assert.False(t, known, "there is no file")

	seen := map[int64]bool{}
	for _, rest := range []time.Duration{0, 2 * commitTime, 0} {
		_, err = delegation.Enqueue(t.Context(), db, delegation.Request{Description: "x"})
		require.NoError(t, err)
		time.Sleep(rest)
		version, known := s.Version(t.Context())
		again, _ := s.Version(t.Context())
		require.True(t, known)
		assert.False(t, seen[version])
		assert.Equal(t, version, again)
		seen[version] = true
	}
}
