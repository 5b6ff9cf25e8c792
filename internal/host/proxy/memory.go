package proxy

import (
	"context"
	"io"
	"net"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// maxBody is the largest request, reply or event that is read. Anthropic accepts no larger request.
	maxBody = 32 << 20
	// maxHeld is how much of requests a process holds at once, and how much of replies.
	maxHeld = 128 << 20
	// roomWait is how long a request waits for others to be sent, before it passes unread.
	roomWait = 2 * time.Second
)

// The rooms are apart because a request that waits would keep every reply from being read.
var requestRoom, replyRoom = semaphore.NewWeighted(maxHeld), semaphore.NewWeighted(maxHeld)

// buffer holds bytes within the limits above.
type buffer struct {
	room  *semaphore.Weighted
	bytes []byte
}

// grow makes room for n more bytes, and reports false if there is none.
func (b *buffer) grow(n int, acquire func(int64) bool) bool {
	needed := len(b.bytes) + n
	if needed <= cap(b.bytes) {
		return true
	}
	size := max(needed, min(2*cap(b.bytes), maxBody))
	if needed > maxBody || !acquire(int64(size-cap(b.bytes))) {
		return false
	}
	b.bytes = append(make([]byte, 0, size), b.bytes...)
	return true
}

// add reports false if there is no room now.
func (b *buffer) add(data []byte) bool {
	if !b.grow(len(data), b.room.TryAcquire) {
		return false
	}
	b.bytes = append(b.bytes, data...)
	return true
}

// fill reads a body whose length is -1 if it is unknown, and reports whether it has all of it.
func (b *buffer) fill(ctx context.Context, body io.Reader, length int64) (whole bool) {
	acquire := func(n int64) bool {
		if b.room.TryAcquire(n) {
			return true
		}
		ctx, cancel := context.WithTimeout(ctx, roomWait)
		defer cancel()
		return b.room.Acquire(ctx, n) == nil
	}
	if length >= 0 && (length > maxBody || !b.grow(int(length), acquire)) {
		return false
	}
	for int64(len(b.bytes)) != length {
		if length < 0 && !b.grow(copySize, acquire) {
			return false
		}
		n, err := body.Read(b.bytes[len(b.bytes):cap(b.bytes)])
		if b.bytes = b.bytes[:len(b.bytes)+n]; err != nil {
			return err == io.EOF
		}
	}
	return true
}

func (b *buffer) release() {
	b.room.Release(int64(cap(b.bytes)))
	b.bytes = nil
}

// upload is a request's body on its way to the vendor. It lets go of its bytes when it is closed,
// which the transport does once they are sent, so that a long call holds none.
type upload struct {
	mu     sync.Mutex
	pieces net.Buffers
	rest   io.Reader // of a body that was not read whole
	sent   func()
}

func (u *upload) Read(p []byte) (int, error) {
	u.mu.Lock()
	n, err := u.pieces.Read(p)
	u.mu.Unlock()
	switch {
	case u.rest == nil:
		return n, err
	case n > 0:
		return n, nil
	}
	return u.rest.Read(p)
}

func (u *upload) Close() error {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.pieces = nil
	u.sent()
	return nil
}
