//go:build linux || darwin

package succession

import (
	"errors"
	"os"
	"syscall"
)

func lock(file *os.File) error {
	err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return ErrHeld
	}
	return err
}

func inode(file *os.File) uint64 {
	var stat syscall.Stat_t
	_ = syscall.Fstat(int(file.Fd()), &stat)
	return stat.Ino
}

// checkPrivate refuses a folder in which another user could plant a proof.
func checkPrivate(folder string) error {
	var stat syscall.Stat_t
	if err := syscall.Lstat(folder, &stat); err != nil {
		return err
	}
	if stat.Mode&syscall.S_IFMT != syscall.S_IFDIR || int(stat.Uid) != os.Geteuid() || stat.Mode&0o022 != 0 {
		return errors.New("it is not a folder that only this user can write to")
	}
	return nil
}
