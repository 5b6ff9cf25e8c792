package sqlitestore_test

import (
	"bytes"
	"context"
	"database/sql"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/test/storetest"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

func beat(ctx context.Context, db *fleet.DB) error { return heartbeat.NewAgent(db, "writer").Beat(ctx) }

func direct(t *testing.T, path string) *sql.DB {
	t.Helper()
	db, err := sql.Open("sqlite", path)
	require.NoError(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func runSQL(t *testing.T, path, statement string) {
	t.Helper()
	db := direct(t, path)
	_, err := db.ExecContext(t.Context(), statement)
	require.NoError(t, err)
	require.NoError(t, db.Close())
}

func setUp(t *testing.T, path string) {
	t.Helper()
	db := storetest.Store{Path: path}.Open(t)
	require.NoError(t, beat(t.Context(), db))
	require.NoError(t, db.Close())
}

func TestAFileThatCannotBeUsedIsNamedAndLeftAlone(t *testing.T) {
	for cause, spoil := range map[string]func(path string){
		"not a database": func(path string) {
			require.NoError(t, os.WriteFile(path, bytes.Repeat([]byte("my notes\n"), 500), 0o600))
		},
		"corrupt": func(path string) {
			setUp(t, path)
			data, err := os.ReadFile(path)
			require.NoError(t, err)
			copy(data[100:], bytes.Repeat([]byte{0xff}, len(data)))
			require.NoError(t, os.WriteFile(path, data, 0o600))
		},
		"another program's database": func(path string) { runSQL(t, path, "CREATE TABLE recipes (name)") },
		"has format 2, and this release reads up to format 1": func(path string) {
			setUp(t, path)
			runSQL(t, path, "PRAGMA user_version = 2")
		},
	} {
		t.Run(cause, func(t *testing.T) {
			s := storetest.SQLite(t)
			spoil(s.Path)
			before, err := os.ReadFile(s.Path)
			require.NoError(t, err)

			db := s.Open(t)
			_, readErr := failover.Check(t.Context(), db, failover.CheckOptions{})
			for _, err := range []error{readErr, beat(t.Context(), db)} {
				require.ErrorIs(t, err, fleet.ErrMisconfigured)
				assert.ErrorContains(t, err, s.Path)
				assert.Contains(t, err.Error()[len(s.Path):], cause)
			}
			require.NoError(t, db.Close())
			after, err := os.ReadFile(s.Path)
			require.NoError(t, err)
			assert.Equal(t, before, after)
		})
	}
}

func TestAPathThatCannotHoldAFileIsRefused(t *testing.T) {
	folder := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(folder, "file"), nil, 0o600))
	for path, cause := range map[string]string{folder: "it is a folder",
		filepath.Join(folder, "file", "fleet.db"): "not a directory"} {
		err := beat(t.Context(), storetest.Store{Path: path}.Open(t))
		require.ErrorIs(t, err, fleet.ErrMisconfigured)
		assert.ErrorContains(t, err, cause)
	}
}

func TestAPathIsNeverReadAsAURI(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new folder", "a?mode=memory#%41 ü.db")
	setUp(t, path)
	info, err := os.Stat(path)
	require.NoError(t, err)
	assert.Positive(t, info.Size())
	assert.Equal(t, os.FileMode(0o600), info.Mode().Perm())
}

func TestReadingLeavesNoFileBehind(t *testing.T) {
	s := storetest.SQLite(t)
	files := func() []string {
		db := s.Open(t)
		_, _ = failover.Check(t.Context(), db, failover.CheckOptions{})
		require.NoError(t, db.Close())
		found, err := filepath.Glob(s.Path + "*")
		require.NoError(t, err)
		return found
	}
	assert.Empty(t, files())
	setUp(t, s.Path)
	assert.Equal(t, []string{s.Path}, files())
}

func TestAHeldLockFailsAWriteAtItsDeadline(t *testing.T) {
	s := storetest.SQLite(t)
	db := s.Open(t)
	require.NoError(t, beat(t.Context(), db))
	holder, err := direct(t, s.Path).Conn(t.Context())
	require.NoError(t, err)
	_, err = holder.ExecContext(t.Context(), "BEGIN IMMEDIATE")
	require.NoError(t, err)

	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	err = beat(ctx, db)
	require.ErrorIs(t, err, fleet.ErrUnavailable)
	require.ErrorIs(t, err, context.DeadlineExceeded)

	_, err = holder.ExecContext(t.Context(), "ROLLBACK")
	require.NoError(t, err)
	require.NoError(t, holder.Close())
	assert.NoError(t, beat(t.Context(), db))
}

func TestWritesNeverGoToADeletedFile(t *testing.T) {
	s := storetest.SQLite(t)
	db := s.Open(t)
	require.NoError(t, beat(t.Context(), db))
	require.NoError(t, os.RemoveAll(filepath.Dir(s.Path)))
	require.NoError(t, beat(t.Context(), db))

	report, err := failover.Check(t.Context(), s.Open(t), failover.CheckOptions{Tier: failover.FunctionalTier})
	require.NoError(t, err)
	assert.Len(t, report.Agents, 1)
}
