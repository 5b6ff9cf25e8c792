//go:build linux || darwin

package sqlitestore

import (
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

func inode(file fs.FileInfo) *syscall.Stat_t { return file.Sys().(*syscall.Stat_t) }

func links(file fs.FileInfo) uint64 { return uint64(inode(file).Nlink) } //nolint:unconvert // its type varies

func writable(path string) bool { return unix.Access(path, unix.W_OK) == nil }

// diskFull reports whether the disk of a folder has no room for a beat.
func diskFull(folder string) bool {
	const oneBeat = 64 << 10
	var disk unix.Statfs_t
	return unix.Statfs(folder, &disk) == nil && disk.Blocks > 0 && disk.Bavail*uint64(disk.Bsize) < oneBeat
}

// ownLike gives a file the mode, the group and the owner of another, as far as this user may.
func ownLike(path string, model fs.FileInfo) {
	_ = os.Chmod(path, model.Mode().Perm())
	_ = os.Lchown(path, -1, int(inode(model).Gid))
	_ = os.Lchown(path, int(inode(model).Uid), -1)
}

// shareJournal gives the journal the group of a file that is shared by group. SQLite gives it
// the file's mode but its creator's group, which would lock the other members out.
func shareJournal(p *pool) {
	if p.file.Mode()&0o070 == 0 {
		return
	}
	group := inode(p.file).Gid
	for _, path := range []string{p.path + wal, p.path + shm} {
		if part, err := os.Lstat(path); err == nil && inode(part).Gid != group {
			_ = os.Lchown(path, -1, int(group)) // only its creator can, and will
		}
	}
}

// dropOwnJournal removes a journal that SQLite made for a reader, just after the last writer had removed its own.
// It would belong to a user who may not write, and keep out those who may.
func dropOwnJournal(p *pool) {
	log, err := os.Lstat(p.path + wal)
	if err != nil || log.Size() > 0 || writable(p.path) {
		return
	}
	if owner := inode(log).Uid; int(owner) == os.Geteuid() && owner != inode(p.file).Uid {
		_ = os.Remove(p.path + shm)
		_ = os.Remove(p.path + wal)
	}
}
