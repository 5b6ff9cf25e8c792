package sqlitestore

import "golang.org/x/sys/unix"

func mountOf(path string) mount {
	var system unix.Statfs_t
	if unix.Statfs(path, &system) != nil || system.Flags&unix.MNT_LOCAL != 0 {
		return mount{}
	}
	return mount{network: unix.ByteSliceToString(system.Fstypename[:])}
}
