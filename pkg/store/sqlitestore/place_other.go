//go:build !linux && !darwin

package sqlitestore

import "io/fs"

// On Windows no place is refused, not even a network share, and a new file takes its permissions from its folder.

func mountOf(string) mount        { return mount{} }
func links(fs.FileInfo) uint64    { return 1 }
func writable(string) bool        { return true }
func diskFull(string) bool        { return false }
func ownLike(string, fs.FileInfo) {}
func shareJournal(*pool)          {}
func dropOwnJournal(*pool)        {}
