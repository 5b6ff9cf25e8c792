package sidecar

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/lubdub-go/lubdub/internal/app/cli"
	"github.com/lubdub-go/lubdub/internal/proc"
	"github.com/lubdub-go/lubdub/internal/proc/ps"
)

// standAlone beats for a process that is not this one's child, or for none.
func (s *sidecar) standAlone() error {
	stopping, stop := cli.UntilStopped()
	defer stop()
	watched, identity := (*ps.Watched)(nil), ""
	if s.watchPID != 0 {
		var err error
		if watched, err = ps.Watch(s.watchPID); err != nil {
			return err
		}
		identity = watched.Identity()
	}
	i := &instance{sidecar: s, id: s.steadyInstance(identity)}
	if err := i.open(s.watchPID); err != nil {
		return err
	}
	defer i.host.Close()
	if s.once {
		return i.host.Writer.Beat(stopping)
	}

	if err := i.listenAlone(); err != nil {
		return err
	}

	ctx, end := context.WithCancelCause(stopping)
	defer end(nil)
	exited := errors.New("the watched process exited")
	if watched != nil {
		i.lockForWatched()
		go func() {
			if watched.Wait(ctx) == nil {
				end(exited)
			}
		}()
	}
	var failure error
	var once sync.Once
	runAll(ctx, append(i.loops(), s.services()...), func(err error) bool {
		once.Do(func() { failure = err })
		end(err)
		return false
	})
	switch {
	case errors.Is(context.Cause(ctx), exited):
		i.reportExit(explain(stopping, proc.Exit{Status: proc.StatusUnknown}))
	case stopping.Err() != nil: // the same stop may reach the process next; a later sidecar withdraws this
		i.lock.Stopping()
	}
	return failure
}

// steadyInstance gives the same id to every sidecar that watches the same
// thing, so that restarting one, or running it from cron, is no new instance.
func (s *sidecar) steadyInstance(process string) string {
	host, _ := os.Hostname()
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q %q", host, process, s.probeURL, s.release, s.rosterIdentity()))
	return fmt.Sprintf("%x", sum[:8])
}
