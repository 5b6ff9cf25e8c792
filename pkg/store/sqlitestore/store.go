package sqlitestore

import (
	"context"
	"database/sql"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/lubdub-go/lubdub/internal/driver"
	"github.com/lubdub-go/lubdub/internal/loop"
)

type store struct {
	path string
	// turn lines up this process's writers, which is fairer than polling the file's lock.
	turn chan struct{}

	upgrade     loop.Background
	broughtUpAt time.Time // guarded by turn

	mu      sync.Mutex
	readers *pool
	writer  *pool
	closed  bool
}

// pool is a set of connections, and the statements prepared on them.
type pool struct {
	db         *sql.DB
	file       fs.FileInfo
	statements sync.Map
}

func (s *store) String() string { return "SQLite at " + s.path }

func (s *store) Close() error {
	s.upgrade.Close(driver.SchemaGrace)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	return errors.Join(s.readers.close(), s.writer.close())
}

func (p *pool) close() error {
	if p == nil {
		return nil
	}
	return p.db.Close()
}

// pool returns the connections for reading or for writing, and nil if a reader finds no file.
func (s *store) pool(writes bool) (*pool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, errClosed
	}
	slot := &s.readers
	if writes {
		slot = &s.writer
	}
	file, err := os.Stat(s.path)
	if *slot != nil {
		if err == nil && os.SameFile(file, (*slot).file) {
			return *slot, nil
		}
		// Writes to a file that was deleted or replaced would succeed, and reach nobody.
		_ = (*slot).close()
		*slot = nil
	}
	if errors.Is(err, fs.ErrNotExist) {
		if !writes {
			return nil, nil
		}
		file, err = create(s.path)
	}
	if err != nil {
		return nil, err
	}
	if file.IsDir() {
		return nil, errFolder
	}
	db, err := sql.Open("sqlite", s.dataSource(writes))
	if err != nil {
		return nil, err
	}
	const maxConnections = 4
	db.SetMaxOpenConns(maxConnections)
	db.SetMaxIdleConns(maxConnections)
	*slot = &pool{db: db, file: file}
	return *slot, nil
}

// create makes an empty file that only its owner can read, since tasks hold users' text.
func create(path string) (fs.FileInfo, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	// O_EXCL: closing any descriptor of an open database would drop this process's locks on it.
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err == nil {
		err = file.Close()
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	return os.Stat(path)
}

func (s *store) dataSource(writes bool) string {
	// The busy timeout is short because SQLite ignores a context while it waits.
	query := url.Values{"mode": {"rw"}, "_pragma": {"busy_timeout(20)"}}
	if writes {
		query.Add("_pragma", "synchronous(FULL)")
		query.Set("_txlock", "immediate")
	} else {
		// Not mode=ro, which leaves -wal and -shm files behind.
		query.Add("_pragma", "query_only(true)")
	}
	path := "/" + strings.TrimPrefix(filepath.ToSlash(s.path), "/")
	return (&url.URL{Scheme: "file", Path: path, RawQuery: query.Encode()}).String()
}

// read runs work on one consistent view. It does not call work on a store that nothing has set up.
func (s *store) read(ctx context.Context, work func(*tx) error) (found bool, err error) {
	p, err := s.pool(false)
	if p == nil {
		return false, s.explain(ctx, err)
	}
	err = s.transact(ctx, p, func(t *tx) error {
		if found, err = t.isSetUp(s); !found {
			return err
		}
		return work(t)
	})
	return found, s.explain(ctx, err)
}

var errNotSetUp = errors.New("the schema is missing")

// write runs work in a transaction that has the file's write lock from its start.
func (s *store) write(ctx context.Context, work func(*tx) error) error {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return s.explain(ctx, ctx.Err())
	}
	p, err := s.pool(true)
	if err != nil {
		return s.explain(ctx, err)
	}
	checked := func(t *tx) error {
		switch found, err := t.isSetUp(s); {
		case err != nil:
			return err
		case !found:
			return errNotSetUp
		}
		s.bringUp(t.schema)
		return work(t)
	}
	if err = s.transact(ctx, p, checked); errors.Is(err, errNotSetUp) {
		if err = s.createSchema(ctx, p); err == nil {
			err = s.transact(ctx, p, checked)
		}
	}
	return s.explain(ctx, err)
}

func (s *store) transact(ctx context.Context, p *pool, work func(*tx) error) error {
	return whileBusy(ctx, func() error {
		t, err := begin(ctx, p)
		if err != nil {
			return err
		}
		return t.finish(work(t))
	})
}

func whileBusy(ctx context.Context, try func() error) error {
	for {
		err := try()
		if !isBusy(err) || ctx.Err() != nil {
			return err
		}
		time.Sleep(time.Millisecond) // SQLite does not always wait by itself
	}
}
