package roster

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/rules/policy"
)

// rereadEvery is well under the several seconds that a gateway takes to load a change.
const rereadEvery = 2 * time.Second

// Live is the roster of a running gateway, which reloads its configuration with no restart.
// While the file is missing or wrong it keeps the agents that it had, as the gateway does.
type Live struct {
	path   string
	getenv func(string) string

	mu     sync.Mutex
	agents []string
}

// NewLive reads the configuration at path, as [OpenClaw] does. Even with an error
// it returns a roster: the one agent of a gateway that has no file. With [Auto], having none is no error.
func NewLive(path string, getenv func(string) string) (*Live, error) {
	live := &Live{path: path, getenv: getenv, agents: []string{policy.MainAgent}}
	_, err := live.read()
	if path == Auto && errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return live, err
}

// Agents returns the agents as last read.
func (l *Live) Agents() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.agents
}

func (l *Live) read() ([]string, error) {
	agents, err := OpenClaw(l.path, l.getenv)
	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil {
		l.agents = agents
	}
	return l.agents, err
}

// Follow calls changed whenever the agents differ from those that the caller has, until ctx ends.
func (l *Live) Follow(ctx context.Context, log *slog.Logger, has []string, changed func(agents []string) error) error {
	if info, err := os.Stat(Locate(l.path, l.getenv)); err == nil && !info.Mode().IsRegular() {
		return nil // a pipe has been read, and opening it again could block for ever
	}
	failures := timing.NewFailureLog(log, "the OpenClaw configuration cannot be read, so the agents stay as they are",
		"the OpenClaw configuration is read again")
	for {
		agents, err := l.read()
		failures.Note(ctx, err)
		if added, removed := without(agents, has), without(has, agents); added != "" || removed != "" {
			if err := changed(agents); err != nil {
				return err
			}
			log.Info("the gateway's agents changed", "added", added, "removed", removed)
			has = agents
		}
		if !timing.Sleep(ctx, rereadEvery) {
			return nil
		}
	}
}

func without(names, others []string) string {
	others = slices.Sorted(slices.Values(others))
	return strings.Join(slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		_, found := slices.BinarySearch(others, name)
		return found
	}), ",")
}
