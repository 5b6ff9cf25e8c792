//go:build !linux

package secret

// Conceal does nothing here: only Linux has a /proc to hide from.
func Conceal() error { return nil }
