package proxy

import (
	"bytes"
	"errors"
	"io"
	"net/http"

	"github.com/lubdub-go/lubdub/internal/rules/activity"
)

// streamBody reads server-sent events as they pass. It holds back part of an event only if it may have to hide it.
type streamBody struct {
	io.ReadCloser
	call    *call
	partial buffer // the start of the next event
	unread  bool   // an event was too large, and the rest just passes

	ready []byte // for the client
	err   error  // once that is gone
}

func (b *streamBody) Read(p []byte) (int, error) {
	for len(b.ready) == 0 && b.err == nil {
		n, err := b.ReadCloser.Read(p)
		b.take(p[:n])
		if b.err = err; err != nil {
			b.end(err)
		}
	}
	n := copy(p, b.ready)
	if b.ready = b.ready[n:]; len(b.ready) > 0 {
		return n, nil
	}
	b.ready = nil
	return n, b.err
}

// take reads the events that data completes, and leaves in ready what the client is to get.
func (b *streamBody) take(data []byte) {
	c, searched := b.call, len(b.partial.bytes)
	holding := c.askUsage != nil
	if !b.unread && !b.partial.add(data) {
		if b.unread = true; holding {
			b.ready = b.partial.bytes
		}
		b.partial.release()
		searched = 0
	}
	if b.unread || !holding {
		b.ready = append(b.ready, data...)
	}
	if b.unread {
		c.reply.size, c.reply.alive = c.reply.size+len(data), len(data) > 0
	}
	event, rest, whole := cutEvent(b.partial.bytes, searched)
	for ; whole; event, rest, whole = cutEvent(rest, 0) {
		if b.read(event); holding && !c.reply.onlyUsage {
			b.ready = append(b.ready, event...)
		}
	}
	if len(rest) < len(b.partial.bytes) {
		b.partial.bytes = append(b.partial.bytes[:0], rest...)
	}
	if len(rest) == 0 && cap(b.partial.bytes) > 2*copySize {
		b.partial.release()
	}
	if !c.finished {
		c.showLife()
	}
}

func (b *streamBody) read(event []byte) {
	c := b.call
	if c.reply.onlyUsage = false; c.finished {
		return
	}
	var refused *activity.Report
	c.proxy.safely(func() { refused = c.readEvent(event) })
	if refused != nil || c.reply.done {
		c.finish(ending{refused: refused})
	}
}

// end takes the end of the vendor's stream. A client whose turn is stopped is told why, if it is between two events.
func (b *streamBody) end(err error) {
	c := b.call
	if errors.Is(err, io.EOF) {
		if b.read(b.partial.bytes); c.askUsage != nil && !c.reply.onlyUsage {
			b.ready = append(b.ready, b.partial.bytes...)
		}
		c.finish(ending{})
		return
	}
	if stop := c.stop(); stop != nil && !c.finished && (len(b.partial.bytes) == 0 || c.askUsage != nil) && !b.unread {
		if c.api.errorEvent != "" {
			b.ready = append(b.ready, "event: "+c.api.errorEvent+"\n"...)
		}
		b.ready = append(b.ready, "data: "+string(c.api.errorBody(http.StatusBadRequest, stop.Error()))+"\n\n"...)
	} else if c.finished && c.stop() != nil {
		b.err = io.EOF // the reply is whole, and only the next request is refused
	}
	c.finish(ending{err: err})
}

func (b *streamBody) Close() error {
	b.partial.release()
	return b.ReadCloser.Close()
}

// readEvent returns the report of an event that is an error.
func (c *call) readEvent(event []byte) *activity.Report {
	var data []byte
	for line := range bytes.Lines(event) {
		if more, ok := bytes.CutPrefix(line, []byte("data:")); ok && data == nil {
			data = more[:len(more):len(more)]
		} else if ok {
			data = append(data, more...)
		}
	}
	c.api.event(&c.reply, bytes.TrimSpace(data))
	return c.problem()
}

// cutEvent splits a stream after its first empty line. Its first searched bytes are known to have none.
func cutEvent(stream []byte, searched int) (event, rest []byte, whole bool) {
	for at := max(searched-len("\n\r"), 0); ; {
		found := bytes.IndexByte(stream[at:], '\n')
		if found < 0 {
			return nil, stream, false
		}
		at += found + 1
		if after, ok := bytes.CutPrefix(bytes.TrimPrefix(stream[at:], []byte("\r")), []byte("\n")); ok {
			return stream[:len(stream)-len(after)], after, true
		}
	}
}
