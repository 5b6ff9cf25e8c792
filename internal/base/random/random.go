// Package random makes ids and jitter. Both come from crypto/rand, so that a
// simulation can seed them in one place.
package random

import (
	"crypto/rand"
	"encoding/binary"
	"strings"
	"time"
)

// ID returns 16 lowercase letters and digits: 80 random bits.
func ID() string { return strings.ToLower(rand.Text()[:16]) }

// Around returns a duration within a quarter of d either way.
func Around(d time.Duration) time.Duration {
	var bytes [8]byte
	_, _ = rand.Read(bytes[:]) // documented never to fail
	return d - d/4 + time.Duration(binary.LittleEndian.Uint64(bytes[:])%uint64(d/2+1))
}
