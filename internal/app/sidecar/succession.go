package sidecar

import (
	"errors"

	"github.com/lubdub-go/lubdub/internal/host/succession"
	"github.com/lubdub-go/lubdub/internal/proc"
)

// lockForWatched has a witness hold the instance's lock for as long as the process lives. The
// sidecar's own life proves nothing: it may be stopped, and a successor in another container cannot see the pid.
func (i *instance) lockForWatched() {
	lock, err := succession.Open(i.id)
	if err == nil {
		err = lock.Take()
	}
	if err == nil {
		err = proc.KeepOpen(lock.File(), i.watchPID)
	}
	if err != nil && !errors.Is(err, succession.ErrHeld) { // an earlier sidecar's witness is as good
		lock.Close(true)
		succession.Warn(i.log, err)
		return
	}
	i.lock, i.host.Lock = lock, lock
	lock.Vouch(i.watchPID)
}
