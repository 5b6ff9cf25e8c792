package ps

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math"
	"time"
)

const pollInterval = 250 * time.Millisecond

// Watched is one run of a process that need not be a child. It holds no resources.
type Watched struct {
	process  Process
	identity string
}

// Watch finds the live process that has the pid now.
func Watch(pid int) (*Watched, error) {
	if pid <= 0 || pid > math.MaxInt32 {
		return nil, fmt.Errorf("cannot watch pid %d: %w", pid, ErrNoProcess)
	}
	process, err := Live(pid)
	if err != nil {
		return nil, fmt.Errorf("cannot watch pid %d: %w", pid, err)
	}
	sum := sha256.Sum256(fmt.Appendln(nil, Boot()+Namespace(), pid, process.Started))
	return &Watched{process: process, identity: hex.EncodeToString(sum[:12])}, nil
}

// Identity returns 24 hex digits that name this run. Every watcher beside the
// process gets the same; a reused pid, another boot or another container differs.
func (w *Watched) Identity() string { return w.identity }

// Wait returns nil once the process has exited, reaped or not, and otherwise ctx's error.
func (w *Watched) Wait(ctx context.Context) error {
	if w.waitNotified(ctx) {
		return nil
	}
	return w.poll(ctx)
}

func (w *Watched) poll(ctx context.Context) error {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for !w.process.HasEnded() {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ticker.C:
		}
	}
	return nil
}
