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
)

// pool is a set of connections, and the statements prepared on them.
type pool struct {
	db         *sql.DB
	path       string // with no symbolic links, so that the journal lies beside it
	file       fs.FileInfo
	statements sync.Map
}

// The ways to open a file. The busy timeout is short because SQLite ignores a context while it waits.
// On macOS only fullfsync reaches the disk; readers need it too, since the last to leave empties the journal.
const (
	always     = "&_pragma=busy_timeout(20)&_pragma=fullfsync(true)"
	forWriting = "mode=rw&_pragma=synchronous(FULL)&_txlock=immediate" + always
	forReading = "mode=rw&_pragma=query_only(true)" + always // not mode=ro, which leaves a journal behind
	readOnly   = "mode=ro" + always
	atRest     = "mode=ro&immutable=1" // with no journal and no locks
)

// The files that SQLite keeps beside a database while it is open, and after a crash.
const wal, shm = "-wal", "-shm"

func dataSource(path, mode string) string {
	return (&url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: mode}).String()
}

// locate finds a file, for a pool that is yet to be opened.
func locate(path string) (p *pool, err error) {
	p = &pool{}
	if p.path, err = filepath.EvalSymlinks(path); err != nil {
		return nil, err
	}
	if p.file, err = os.Stat(p.path); err == nil && p.file.IsDir() {
		err = errFolder
	}
	return p, err
}

func (p *pool) open(mode string, connections int) (err error) {
	if p.db, err = sql.Open("sqlite", dataSource(p.path, mode)); err == nil {
		p.db.SetMaxOpenConns(connections)
		p.db.SetMaxIdleConns(connections)
	}
	return err
}

// prepared returns a statement that lasts as long as the pool. It needs a free connection.
func (p *pool) prepared(ctx context.Context, query string) (*sql.Stmt, error) {
	if known, ok := p.statements.Load(query); ok {
		return known.(*sql.Stmt), nil
	}
	statement, err := p.db.PrepareContext(ctx, query)
	if err != nil {
		return nil, err
	}
	kept, raced := p.statements.LoadOrStore(query, statement)
	if raced {
		_ = statement.Close()
	}
	return kept.(*sql.Stmt), nil
}

func (p *pool) close() error {
	if p == nil {
		return nil
	}
	return p.db.Close()
}

// errOnlooker means that this user may read the file, but cannot keep a journal for it.
var errOnlooker = errors.New("this user may not write to the file or its folder")

// pool returns the connections for reading or for writing. It creates nothing.
func (s *store) pool(writes bool) (*pool, error) {
	const maxConnections = 4
	if writes {
		return s.poolIn(&s.writer, forWriting, maxConnections)
	}
	return s.poolIn(&s.readers, forReading, maxConnections)
}

func (s *store) poolIn(slot **pool, mode string, connections int) (*pool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, errClosed
	}
	if *slot != nil {
		if file, err := os.Stat(s.path); err == nil && os.SameFile(file, (*slot).file) {
			return *slot, nil
		}
		// Writes to a file that was deleted or replaced would succeed, and reach nobody.
		_ = (*slot).close()
		*slot = nil
	}
	p, err := locate(s.path)
	if err != nil {
		return nil, err
	}
	if err := s.checkPlace(p); err != nil {
		return nil, err
	}
	if !writable(p.path) || !writable(filepath.Dir(p.path)) {
		return nil, errOnlooker
	}
	if err := p.open(mode, connections); err != nil {
		return nil, err
	}
	*slot = p
	return p, nil
}

// discard closes a pool whose connections may have opened the journal for reading only, which they never get over.
func (s *store) discard(p *pool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, slot := range []**pool{&s.readers, &s.writer, &s.watcher} {
		if *slot == p {
			*slot = nil
		}
	}
	_ = p.close()
}

// create makes an empty file, unless there is one. Only its owner can read it, since tasks hold users' text.
func create(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	// O_EXCL: closing any descriptor of an open database would drop this process's locks on it.
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	switch {
	case errors.Is(err, fs.ErrExist):
		return nil
	case err != nil:
		return err
	}
	return file.Close()
}

// lookOn lets use read a file with no need to write, to it or beside it.
// A file with no journal is read without locks, and read again if a writer came by meanwhile.
func lookOn(ctx context.Context, path string, use func(*pool) error) error {
	for {
		p, err := locate(path)
		if err != nil {
			return err
		}
		journalled, mode := exists(p.path+wal), atRest
		if journalled {
			mode = readOnly
		}
		if err := p.open(mode, 1); err != nil {
			return err
		}
		err = errors.Join(use(p), p.close())
		if journalled {
			dropOwnJournal(p)
			return err
		}
		after, statErr := os.Stat(p.path)
		if statErr == nil && !exists(p.path+wal) && after.ModTime().Equal(p.file.ModTime()) {
			return err
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
