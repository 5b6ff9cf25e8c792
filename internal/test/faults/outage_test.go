//go:build linux

package faults

import (
	"context"
	"database/sql"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/test/faultproxy"
	"github.com/lubdub-go/lubdub/internal/test/programtest"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
)

// cutOff holds while the store is certain to take no write, nor a read unless
// readable. Programs that start and end in that time must not report success.
func (r *rig) cutOff(readable bool, hold func()) {
	start := time.Now()
	mustExit := map[*process]int{
		r.start("cut-off", "heartbeat-writer", "--once", "--agents", untouched): 1,
		r.start("cut-off", "lubdub", "beat", untouched):                         1,
	}
	if !readable {
		mustExit[r.start("cut-off", "failover-check", "--timeout", "1s")] = 3
	}
	hold()
	for p, status := range mustExit {
		if !p.running() {
			assert.Equal(r.t, status, p.ProcessState.ExitCode(), "%q, while cut off from %s", p.Args, stamp(start))
			r.note(func(e *evidence) { e.refusals++ })
		}
		p.kill()
	}
	r.note(func(e *evidence) { e.cuts = append(e.cuts, cut{span{start, time.Now()}, readable}) })
}

// outage records a fault as one that the fleet has to ride out, however slow it makes writes.
func (r *rig) outage(name string, inject func(hold func())) fault {
	return fault{name: name, inject: always(func(hold func()) {
		start := time.Now()
		inject(hold)
		r.note(func(e *evidence) { e.outages = append(e.outages, span{start, time.Now()}) })
	})}
}

func (r *rig) neo4jLane(mayKill bool) lane {
	through := func(mode func()) func(func()) {
		return func(hold func()) {
			mode()
			r.cutOff(false, hold)
			r.proxy.Pass()
		}
	}
	faults := []fault{
		r.outage("proxy refuses", through(r.proxy.Refuse)),
		r.outage("proxy silent", through(r.proxy.Silent)),
		{name: "proxy delays", inject: always(func(hold func()) {
			r.proxy.Delay(150 * time.Millisecond)
			hold()
			r.proxy.Pass()
		})},
		dropReply(r.proxy, "an add", taskText),
	}
	if mayKill {
		// A start costs as much as minutes of all the rest.
		faults = append(slices.Repeat(faults, 5), r.outage("SIGKILL of Neo4j", func(hold func()) {
			r.neo4j("kill")
			r.cutOff(false, hold)
			r.proxy.Refuse() // or the fleet's tries would starve the planning
			r.neo4j("restart")
			storetest.Warm(r.store.Open(r.t))
			r.proxy.Pass()
		}))
	}
	return lane{faults: faults, rest: 16 * time.Second, opening: []int{0}}
}

func (r *rig) neo4j(action string) {
	var output []byte
	var err error
	within(longestOutage, func() bool { // the script gives up on a server that is starved
		output, err = exec.Command(filepath.Join(programtest.Root(), "scripts", "neo4j.sh"), action).CombinedOutput()
		return err == nil
	})
	assert.NoError(r.t, err, "neo4j.sh %s: %s", action, output)
}

// dropReply strikes only if a write that contains text comes by.
func dropReply(proxy *faultproxy.Proxy, what, text string) fault {
	return fault{name: "proxy drops the reply to " + what, inject: func(func()) bool {
		before := proxy.DroppedReplies()
		proxy.DropReplyTo(text)
		defer proxy.Pass()
		return within(infraThreshold, func() bool { return proxy.DroppedReplies() > before })
	}}
}

// smallDisk returns a folder, and whether it is a file system of its own that can be filled.
func smallDisk(t *testing.T) (dir string, mounted bool) {
	dir = t.TempDir()
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=128m"); err != nil {
		t.Run("full disk", func(t *testing.T) {
			t.Skipf("SKIPPED, NO FULL DISK: cannot mount a tmpfs: %v. "+
				"Run as root, or under: unshare --map-root-user --mount", err)
		})
		return dir, false
	}
	t.Cleanup(func() { assert.NoError(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	return dir, true
}

func (r *rig) sqliteLane(mayFill bool) lane {
	file, err := sql.Open("sqlite", "file:"+r.store.Path+"?_pragma=busy_timeout(2000)")
	require.NoError(r.t, err)
	conn, err := file.Conn(r.t.Context())
	require.NoError(r.t, err)
	r.t.Cleanup(func() { _, _ = conn.Close(), file.Close() })
	run := func(statement string) error {
		_, err := conn.ExecContext(context.Background(), statement)
		return err
	}

	faults := []fault{r.outage("SQLite's write lock held", func(hold func()) {
		if assert.True(r.t, within(programtest.Patience, func() bool {
			return run("BEGIN IMMEDIATE") == nil
		}), "the write lock is never free") {
			r.cutOff(true, hold)
			assert.NoError(r.t, run("ROLLBACK"))
		}
	})}
	if mayFill {
		faults = append([]fault{r.outage("disk full", func(hold func()) {
			_ = run("PRAGMA wal_checkpoint(TRUNCATE)") // or writes would reuse the log's space for a while
			ballast := filepath.Join(filepath.Dir(r.store.Path), "ballast")
			assert.ErrorIs(r.t, fill(ballast), syscall.ENOSPC)
			hold()
			assert.NoError(r.t, os.Remove(ballast))
		})}, faults...)
	}
	return lane{faults: faults, rest: 16 * time.Second, opening: []int{0}}
}

// fill writes to a file until that fails.
func fill(path string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	defer file.Close()
	for block := make([]byte, 1<<20); err == nil; {
		_, err = file.Write(block)
	}
	return err
}
