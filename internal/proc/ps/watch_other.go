//go:build !linux

package ps

import "context"

// waitNotified leaves the waiting to polling, which on macOS costs one sysctl each time.
func (*Watched) waitNotified(context.Context) bool { return false }
