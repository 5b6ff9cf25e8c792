package lubdub_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/internal/test/programtest"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

type restored struct {
	Released int
	Kept     string
}

func taskIDs(sh *programtest.Shell, db string) (ids []string) {
	for _, task := range programtest.JSON[[]fleet.Task](sh, "lubdub", "--db", db, "task", "list") {
		ids = append(ids, task.ID)
	}
	return ids
}

func TestARestoreReachesRunningProgramsAndGivesNoTokenOutTwice(t *testing.T) {
	s := storetest.SQLite(t)
	sh := programtest.New(t, s.Env()...)
	f := fleettest.New(t, s.Open(t)) // a program that runs throughout
	f.Add("held")
	first := f.Claim("writer")
	sh.OK("lubdub", "backup", "copy.db")

	f.OK(first.Release(f.Ctx))
	second := f.Claim("writer")
	f.Add("later")
	later := f.Claim("writer")
	result := programtest.JSON[restored](sh, "lubdub", "restore", "copy.db")
	assert.Equal(t, 1, result.Released)
	assert.Equal(t, []string{"held"}, taskIDs(sh, s.Path))
	assert.ElementsMatch(t, []string{"held", "later"}, taskIDs(sh, result.Kept))

	third := f.Claim("ops")
	assert.Zero(t, third.Attempts)
	assert.Greater(t, third.Token, second.Token)
	for _, token := range []int64{first.Token, second.Token} {
		assert.Equal(t, 4, sh.Run("lubdub", "complete", "held", "--token", fmt.Sprint(token)).Status)
	}
	f.OK(third.Complete(f.Ctx, "done"))
	assert.Contains(t, sh.OK("lubdub", "task", "show", "held"), "completed")

	for range 2 { // a producer adds again what the backup lacks
		f.Add("later")
		again := f.Claim("ops")
		assert.Greater(t, again.Token, later.Token)
		assert.Equal(t, 4, sh.Run("lubdub", "complete", "later", "--token", fmt.Sprint(later.Token)).Status)
		later = again
		sh.OK("lubdub", "restore", "copy.db")
		f.Claim("ops") // held, which the backup has
	}
}

func TestTheOldHeartbeatsOfABackupConvictNobody(t *testing.T) {
	s := storetest.SQLite(t)
	sh, f := programtest.New(t, s.Env()...), fleettest.New(t, s.Open(t))
	f.OK(f.Writer([]string{"main"}).Beat(driver.WithTime(f.Ctx, time.Now().Add(-time.Hour))))
	sh.OK("lubdub", "backup", "copy.db")
	sh.OK("lubdub", "restore", "copy.db")
	result := sh.Run("failover-check", "--tier", "infra")
	assert.Equal(t, 3, result.Status)
	assert.Contains(t, result.Stderr, "was restored")
}

func TestBackupAndRestoreAfterACrash(t *testing.T) {
	overwrite := func(from int64, size int) func(string) error {
		return func(path string) error {
			data := fleettest.Must(os.ReadFile(path))
			copy(data[from:], bytes.Repeat([]byte{0xff}, size))
			return os.WriteFile(path, data, 0o600)
		}
	}
	for name, harm := range map[string]func(path string) error{
		"a journal is left":   func(string) error { return nil },
		"the file is deleted": os.Remove,
		"its start is lost":   overwrite(0, 1<<20),
		"its middle is lost":  overwrite(8192, 1<<16),
		"it is cut short":     func(path string) error { return os.Truncate(path, 5000) },
	} {
		t.Run(name, func(t *testing.T) {
			s := storetest.SQLite(t)
			sh := programtest.New(t, s.Env()...)
			crashAfter := func(id string) {
				sidecar := sh.Start("heartbeat-writer", "--agents", id)
				sh.OK("failover-check", "--tier", "infra", "--agents", id, "--wait", "80s")
				sh.OK("lubdub", "task", "add", "notes", "--id", id)
				sidecar.Signal(syscall.SIGKILL)
				sidecar.Wait()
				require.FileExists(t, s.Path+"-wal")
			}
			crashAfter("early")
			sh.OK("lubdub", "backup", "copy.db")
			crashAfter("late")
			require.NoError(t, harm(s.Path))

			sh.OK("lubdub", "restore", "copy.db")
			assert.Equal(t, []string{"early"}, taskIDs(sh, s.Path))
			assert.Contains(t, sh.Run("lubdub", "doctor").Stdout, "with every index")
			assert.Empty(t, fleettest.Must(filepath.Glob(s.Path+".draft*")))
		})
	}
}

func TestABackupRemovesTheDraftsOfKilledOnes(t *testing.T) {
	sh := programtest.New(t)
	sh.OK("lubdub", "task", "add", "notes")
	old := time.Now().Add(-2 * time.Hour)
	left, inUse, users := "monday.db.draft-abcdefghijklmnop", "now.db.draft-abcdefghijklmnop", "notes.draft-final"
	for _, name := range []string{left, left + "-wal", users} {
		require.NoError(t, os.Chtimes(sh.Write(name, ""), old, old))
	}
	sh.Write(inUse, "")
	sh.OK("lubdub", "backup", "tuesday.db")
	assert.Equal(t, []string{filepath.Join(sh.Dir, users), filepath.Join(sh.Dir, inUse)},
		fleettest.Must(filepath.Glob(filepath.Join(sh.Dir, "*.draft*"))))
}

func TestBackupAndRestoreRefuseWhatWouldLoseData(t *testing.T) {
	s := storetest.SQLite(t)
	sh := programtest.New(t, s.Env()...)
	assert.Contains(t, sh.Run("lubdub", "backup", "copy.db").Stderr, "nothing to back up")
	sh.OK("lubdub", "task", "add", "notes", "--id", "kept")
	sh.OK("lubdub", "backup", "copy.db")
	whole := fleettest.Must(os.ReadFile(filepath.Join(sh.Dir, "copy.db")))
	sh.Write("cut.db", string(whole[:len(whole)/2]))
	sh.Write("notes.txt", strings.Repeat("my notes\n", 500))
	sh.Write("empty.db", "")
	require.NoError(t, os.Symlink(s.Path, filepath.Join(sh.Dir, "link.db")))

	for command, cause := range map[string]string{
		"backup copy.db":                    "add --force",
		"backup --force link.db":            "part of the store itself",
		"backup --force " + s.Path + "-wal": "part of the store itself",
		"backup --force .":                  "no ordinary file",
		"restore link.db":                   "part of the store itself",
		"restore missing.db":                "there is no file",
		"restore cut.db":                    "corrupt",
		"restore notes.txt":                 "not a database",
		"restore empty.db":                  "no fleet is stored",
	} {
		result := sh.Run(append([]string{"lubdub"}, strings.Fields(command)...)...)
		assert.Equal(t, 2, result.Status, command)
		assert.Contains(t, result.Stderr, cause, command)
	}
	assert.Equal(t, []string{"kept"}, taskIDs(sh, s.Path))
	assert.Equal(t, []string{s.Path}, fleettest.Must(filepath.Glob(s.Path+"*")))

	sh.OK("lubdub", "backup", "--force", "cut.db")
	assert.Equal(t, []string{"kept"}, taskIDs(sh, "cut.db"))
	onNeo4j := programtest.New(t, "NEO4J_URI=bolt://127.0.0.1:1")
	assert.Contains(t, onNeo4j.Run("lubdub", "backup", "copy.db").Stderr, "neo4j-admin")
}
