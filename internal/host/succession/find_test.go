//go:build linux || darwin

package succession

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/test/faketime"
)

const noProcess = 1<<31 - 1

func TestOnlyProofShowsAnInstanceGone(t *testing.T) {
	for name, c := range map[string]struct {
		leave func(t *testing.T, l *Lock)
		gone  bool
	}{
		"its lock is free":             {func(_ *testing.T, l *Lock) { l.Vouch(noProcess); l.Close(false) }, true},
		"its lock is held":             {func(_ *testing.T, l *Lock) { l.Vouch(noProcess) }, false},
		"its process has closed it":    {func(_ *testing.T, l *Lock) { l.Vouch(os.Getpid()); l.Close(false) }, false},
		"its process is not named yet": {func(_ *testing.T, l *Lock) { l.Close(false) }, false},
		"its end has been stored":      {func(_ *testing.T, l *Lock) { l.Vouch(noProcess); l.Close(true) }, false},
		"its file is from another boot": {func(_ *testing.T, l *Lock) {
			l.note.Boot = "other"
			l.Vouch(noProcess)
			l.Close(false)
		}, false},
		"its pid is another's by now": {func(_ *testing.T, l *Lock) {
			l.Vouch(os.Getpid())
			l.note.Started = "1"
			l.write()
			l.Close(false)
		}, true},
		"its file is a copy": {func(t *testing.T, l *Lock) {
			l.Vouch(noProcess)
			text, err := os.ReadFile(l.file.Name())
			require.NoError(t, err)
			require.NoError(t, os.Remove(l.file.Name()))
			require.NoError(t, os.WriteFile(l.file.Name(), text, 0o600))
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("LUBDUB_LOCK_DIR", t.TempDir())
			l := Hold("one", slog.Default())
			defer l.Close(false)
			c.leave(t, l)
			gone, _ := find(filepath.Dir(l.file.Name()))
			assert.Equal(t, c.gone, len(gone) == 1)
		})
	}
}

func TestAnOldFileIsForgottenUnlessItsInstanceLives(t *testing.T) {
	t.Setenv("LUBDUB_LOCK_DIR", t.TempDir())
	living, useless := Hold("living", slog.Default()), Hold("useless", slog.Default())
	defer living.Close(false)
	living.Vouch(os.Getpid())
	useless.Close(false)
	longAgo := time.Now().AddDate(0, -1, 0)
	for _, l := range []*Lock{living, useless} {
		require.NoError(t, os.Chtimes(l.file.Name(), longAgo, longAgo))
	}
	find(filepath.Dir(living.file.Name()))
	assert.FileExists(t, living.file.Name())
	assert.NoFileExists(t, useless.file.Name())
}

func TestAFolderThatOthersCanWriteIsRefused(t *testing.T) {
	t.Setenv("LUBDUB_LOCK_DIR", t.TempDir())
	folder, err := Folder()
	require.NoError(t, err)
	require.NoError(t, os.Chmod(folder, 0o777))
	_, err = Folder()
	assert.ErrorContains(t, err, "only this user can write")

	require.NoError(t, os.Remove(folder))
	require.NoError(t, os.Symlink(t.TempDir(), folder))
	_, err = Folder()
	assert.ErrorContains(t, err, "only this user can write")
}

func TestARemovedLockIsTakenAgain(t *testing.T) {
	t.Setenv("LUBDUB_LOCK_DIR", t.TempDir())
	faketime.Test(t, func(t *testing.T) {
		l := Hold("i", slog.New(slog.DiscardHandler))
		l.Vouch(noProcess)
		folder := filepath.Dir(l.File().Name())
		require.NoError(t, os.RemoveAll(folder))
		ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
		defer cancel()
		l.KeepFresh(ctx)
		_, living := find(folder)
		assert.Equal(t, 1, living)
		l.Close(false)
		gone, _ := find(folder)
		assert.Len(t, gone, 1)
	})
}
