//go:build !linux

package secret

// Conceal does nothing here, so on macOS a command can read this process's environment.
func Conceal() error { return nil }
