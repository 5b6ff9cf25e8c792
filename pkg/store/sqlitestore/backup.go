package sqlitestore

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"modernc.org/sqlite"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/random"
	"github.com/lubdub-go/lubdub/internal/store/driver"
)

var _ driver.Archive = (*store)(nil)

func (s *store) Backup(ctx context.Context, path string, replace bool) error {
	switch target, err := os.Stat(path); {
	case s.isOwnFile(path):
		return errs.Invalidf("%s is part of the store itself; name another file", path)
	case err == nil && !target.Mode().IsRegular():
		return errs.Invalidf("%s is no ordinary file; name one", path)
	case exists(path + wal):
		return errs.Invalidf("%s has a journal beside it, so it is a store in use; name another file", path)
	case err == nil && !replace:
		return errs.New(fs.ErrExist, "%s exists already", path)
	}
	if !exists(s.path) {
		return errs.Errorf("there is nothing to back up: %s does not exist", s.path).WithHint("Name the store with LUBDUB_DB.")
	}
	draft, err := newDraft(path)
	if err != nil {
		return err
	}
	defer draft.remove()
	if err := s.using(ctx, false, func(p *pool) error { return p.copyTo(ctx, draft.path) }); err != nil {
		if diskFull(filepath.Dir(draft.path)) || isFull(err) {
			return errs.Errorf("cannot write %s: the disk is full", path).WithHint("Free some space, or name another disk.")
		}
		return s.explain(ctx, err)
	}
	if err := lookOn(ctx, draft.path, func(p *pool) error { return s.verify(ctx, p) }); err != nil {
		return s.explain(ctx, err)
	}
	return putInPlace(draft.path, path)
}

func (s *store) Restore(ctx context.Context, path string, prepare func(driver.Store) error) (kept string, err error) {
	if s.isOwnFile(path) {
		return "", errs.Invalidf("%s is part of the store itself; name a backup", path)
	}
	if file, err := os.Stat(path); err != nil || !file.Mode().IsRegular() {
		return "", errs.Invalidf("there is no file %s; name one that `lubdub backup` wrote", path)
	}
	if err := os.MkdirAll(filepath.Dir(s.path), 0o700); err != nil {
		return "", s.explain(ctx, err)
	}
	draft, err := newDraft(s.resolved())
	if err != nil {
		return "", err
	}
	defer draft.remove()
	err = lookOn(ctx, path, func(p *pool) error {
		backup := newStore(path)
		if err := backup.verify(ctx, p); err != nil {
			return errs.New(errs.ErrInvalid, "%w", backup.explain(ctx, err)).WithHint("Nothing was changed. Name another backup.")
		}
		return s.explain(ctx, p.copyTo(ctx, draft.path))
	})
	if err != nil {
		return "", err
	}
	if err := errors.Join(prepare(draft), draft.Close()); err != nil {
		return "", err
	}
	kept, err = s.replaceWith(ctx, draft.path)
	if err == nil {
		s.leaveMark(restoredMark) // its heartbeats are as old as the backup
	}
	return kept, s.explain(ctx, err)
}

// replaceWith writes the draft into the store as one transaction, so that running programs and a journal
// that a crash left are both in step with it. Only a file that SQLite cannot open is exchanged.
func (s *store) replaceWith(ctx context.Context, draft string) (kept string, err error) {
	if err := create(s.path); err != nil {
		return "", err
	}
	p, err := s.pool(true)
	if err != nil {
		return "", err
	}
	kept = p.path + ".before-" + time.Now().UTC().Format("20060102T150405.000Z")
	switch found, err := s.read(ctx, func(*tx) error { return nil }); {
	case errors.Is(err, errCorrupt):
		return kept, errors.Join(s.Close(), exchange(p, draft, kept))
	case err != nil:
		return "", err
	case !found:
		kept = ""
	default:
		if err := errors.Join(create(kept), s.using(ctx, false, func(p *pool) error { return p.copyTo(ctx, kept) })); err != nil {
			return "", errors.Join(err, os.Remove(kept))
		}
	}
	return kept, lookOn(ctx, draft, func(from *pool) error { return from.copyTo(ctx, p.path) })
}

// exchange moves the journal away first, since SQLite would apply it to the new file. The store's name
// is never vacant, or a running program would start an empty one.
func exchange(p *pool, draft, kept string) error {
	if err := os.Link(p.path, kept); err != nil {
		return err
	}
	for _, part := range []string{wal, shm} {
		if err := os.Rename(p.path+part, kept+part); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	ownLike(draft, p.file)
	return putInPlace(draft, p.path)
}

// copyTo replaces the content of a database with one consistent view of the pool's.
func (p *pool) copyTo(ctx context.Context, path string) error {
	conn, err := p.db.Conn(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	type source interface {
		NewBackup(destination string) (*sqlite.Backup, error)
	}
	return whileBusy(ctx, func() error {
		return conn.Raw(func(raw any) error {
			backup, err := raw.(source).NewBackup(dataSource(path, forWriting))
			if err != nil {
				return err
			}
			const allPages = -1
			_, err = backup.Step(allPages)
			return cmp.Or(err, backup.Finish())
		})
	})
}

// verify reads all of a copy of the store.
func (s *store) verify(ctx context.Context, p *pool) error {
	return p.transact(ctx, func(t *tx) error {
		if found, err := t.isSetUp(s); !found {
			return cmp.Or(err, errEmpty)
		}
		damage, err := t.damage()
		if len(damage) > 0 {
			return errCorrupt
		}
		return err
	})
}

// resolved is the store's path, with no symbolic links if the file exists.
func (s *store) resolved() string {
	if p, err := locate(s.path); err == nil {
		return p.path
	}
	return s.path
}

func (s *store) isOwnFile(path string) bool {
	folder, _ := filepath.EvalSymlinks(filepath.Dir(path))
	named := []string{newStore(path).resolved(), filepath.Join(folder, filepath.Base(path))}
	return slices.ContainsFunc(named, func(path string) bool {
		part, ok := strings.CutPrefix(path, s.resolved())
		return ok && slices.Contains([]string{"", wal, shm}, part)
	})
}

// newDraft makes an empty store beside path, which can take that name once it is whole.
func newDraft(path string) (*store, error) {
	removeOldDrafts(path)
	draft := newStore(path + draftMark + random.ID())
	if err := create(draft.path); err != nil {
		return nil, errs.Errorf("cannot write beside %s: %w", path, errors.Unwrap(err)).
			WithHint("Check the folder's permissions, and its disk.")
	}
	return draft, nil
}

const draftMark = ".draft-"

// removeOldDrafts removes what killed backups have left beside path. Backups often have a date in their names,
// so it looks at the whole folder. A draft that is in use has been written to within the hour.
func removeOldDrafts(path string) {
	entries, _ := os.ReadDir(filepath.Dir(path))
	for _, entry := range entries {
		info, err := entry.Info()
		if err == nil && draftName.MatchString(entry.Name()) && time.Since(info.ModTime()) > time.Hour {
			_ = os.Remove(filepath.Join(filepath.Dir(path), entry.Name()))
		}
	}
}

var draftName = regexp.MustCompile(regexp.QuoteMeta(draftMark) + `[a-z2-7]{16}(-\w+)?$`)

func (s *store) remove() {
	for _, part := range []string{"", wal, shm, refusedMark} {
		_ = os.Remove(s.path + part)
	}
}

func putInPlace(draft, path string) error {
	if err := os.Rename(draft, path); err != nil {
		return err
	}
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	_ = folder.Sync() // not every file system can; SQLite has synced the content
	return folder.Close()
}
