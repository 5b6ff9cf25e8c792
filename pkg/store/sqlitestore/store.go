package sqlitestore

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/random"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/store/driver"
)

type store struct {
	path string
	// turn lines up this process's writers, which is fairer than polling the file's lock.
	turn chan struct{}

	upgrade     timing.Background
	broughtUpAt time.Time // guarded by turn

	lastVersion atomic.Pointer[lastVersion]

	mu      sync.Mutex
	readers *pool
	writer  *pool
	watcher *pool
	closed  bool
}

func newStore(path string) *store { return &store{path: path, turn: make(chan struct{}, 1)} }

func (s *store) String() string { return "SQLite at " + s.path }

func (s *store) Close() error {
	s.upgrade.Close(driver.SchemaGrace)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	return errors.Join(s.watcher.close(), s.readers.close(), s.writer.close())
}

// using lets use have the pool for reading or for writing. A journal that another
// member of the file's group has just made is not the group's yet, so that gets a few tries.
func (s *store) using(ctx context.Context, writes bool, use func(*pool) error) error {
	const maxTries, pause = 20, 25 * time.Millisecond
	for try := 1; ; try++ {
		p, err := s.pool(writes)
		switch {
		case errors.Is(err, errOnlooker) && !writes:
			err = lookOn(ctx, s.path, use)
		case err != nil:
			return err
		default:
			err = use(p)
		}
		if !isDenied(err) {
			return err
		}
		s.discard(p)
		if try == maxTries || !timing.Sleep(ctx, pause) {
			return err
		}
	}
}

// read runs work on one consistent view. It does not call work on a store that nothing has set up.
func (s *store) read(ctx context.Context, work func(*tx) error) (found bool, err error) {
	err = s.using(ctx, false, func(p *pool) error {
		return p.transact(ctx, func(t *tx) (err error) {
			if found, err = t.isSetUp(s); !found {
				return err
			}
			return work(t)
		})
	})
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return found, s.explain(ctx, err)
}

// write runs work in a transaction that has the file's write lock from its start. It sets up a store that is missing.
func (s *store) write(ctx context.Context, work func(*tx) error) error {
	start := time.Now()
	checked := func(t *tx) error {
		if found, err := t.isSetUp(s); !found {
			return cmp.Or(err, errEmpty)
		}
		s.bringUp(t.schema)
		return work(t)
	}
	inTurn := func(p *pool) error {
		select {
		case s.turn <- struct{}{}:
			defer func() { <-s.turn }()
		case <-ctx.Done():
			return ctx.Err()
		}
		if err := p.transact(ctx, checked); !errors.Is(err, errEmpty) {
			return err
		}
		if err := s.createSchema(ctx, p); err != nil {
			return err
		}
		return p.transact(ctx, checked)
	}
	err := s.using(ctx, true, inTurn)
	if errors.Is(err, fs.ErrNotExist) {
		if err = create(s.path); err == nil {
			err = s.using(ctx, true, inTurn)
		}
	}
	s.noteRefusal(ctx, err, time.Since(start))
	return s.explain(ctx, err)
}

func (p *pool) transact(ctx context.Context, work func(*tx) error) error {
	return whileBusy(ctx, func() error {
		t, err := begin(ctx, p)
		if err != nil {
			return err
		}
		return t.finish(work(t))
	})
}

// whileBusy tries less often the longer it has waited, or a crowd would take the processor from whoever has the lock.
func whileBusy(ctx context.Context, try func() error) error {
	const longestPause = 250 * time.Millisecond
	for start := time.Now(); ; {
		err := try()
		if !isBusy(err) {
			return err
		}
		pause := min(time.Millisecond+time.Since(start)/4, longestPause) // SQLite does not always wait by itself
		if !timing.Sleep(ctx, random.Around(pause)) {
			return err
		}
	}
}
