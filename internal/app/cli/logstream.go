package cli

import (
	"bytes"
	"io"
	"log/slog"
	"sync"
	"time"
)

const (
	// maxBacklog is how much a LogStream keeps for a reader that has fallen behind. Copied output gets half.
	maxBacklog = 2 << 20
	// stalledAfter is how long a reader may take over one chunk before nobody waits for it any more.
	stalledAfter = time.Second
	// chunkSize is what a pipe takes in one piece, so that lines stay whole beside another writer's.
	chunkSize = 4 << 10
)

// LogStream stands in front of a stream that may block, such as a pipe that nobody reads. Its Write
// never waits. What does not fit in its backlog is dropped, and the log later says how many lines that was.
type LogStream struct {
	out io.Writer

	mu        sync.Mutex
	backlog   []byte
	dropped   int
	format    func(io.Writer) slog.Handler // of the note on dropped lines
	busySince time.Time                    // when the write in progress began; zero if there is none
	advanced  chan struct{}                // closed after each write
}

// NewLogStream returns a LogStream. Call Flush before the program exits.
func NewLogStream(out io.Writer) *LogStream {
	asText := func(w io.Writer) slog.Handler { return slog.NewTextHandler(w, nil) }
	return &LogStream{out: out, advanced: make(chan struct{}), format: asText}
}

func (s *LogStream) Write(data []byte) (int, error) {
	s.add(data, maxBacklog)
	return len(data), nil
}

func (s *LogStream) add(data []byte, limit int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.backlog) >= limit {
		s.dropped += bytes.Count(data, []byte("\n"))
		return
	}
	s.backlog = append(s.backlog, data...)
	if s.busySince.IsZero() {
		s.busySince = time.Now()
		go s.drain()
	}
}

func (s *LogStream) drain() {
	for chunk := s.next(); len(chunk) > 0; chunk = s.next() {
		_, _ = s.out.Write(chunk) // there is nowhere to complain of a closed log
	}
}

// next returns what to write, which is nothing once the backlog is done.
func (s *LogStream) next() (chunk []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.advanced)
	s.advanced, s.busySince = make(chan struct{}), time.Now()
	switch {
	case len(s.backlog) > 0:
		size := min(len(s.backlog), chunkSize)
		if lineEnd := bytes.LastIndexByte(s.backlog[:size], '\n'); lineEnd >= 0 {
			size = lineEnd + 1
		}
		chunk, s.backlog = s.backlog[:size], s.backlog[size:]
	case s.dropped > 0:
		var note bytes.Buffer
		slog.New(s.format(&note)).Warn("lines were dropped, because the log was not read", "lines", s.dropped)
		chunk, s.dropped = note.Bytes(), 0
	default:
		s.backlog, s.busySince = nil, time.Time{}
	}
	return chunk
}

// await waits until done holds, but not for a reader that has stalled, nor past a deadline.
func (s *LogStream) await(patience time.Duration, done func() bool) {
	for giveUp := time.Now().Add(patience); ; {
		s.mu.Lock()
		finished, advanced := done(), s.advanced
		left := min(time.Until(giveUp), time.Until(s.busySince.Add(stalledAfter)))
		s.mu.Unlock()
		if finished || left <= 0 {
			return
		}
		select {
		case <-advanced:
		case <-time.After(left):
		}
	}
}

// Flush gives the reader a moment to take the backlog.
func (s *LogStream) Flush() { s.await(2*stalledAfter, func() bool { return s.busySince.IsZero() }) }

// Copier returns a writer for a command's output. It briefly holds a flood back while
// the reader keeps reading, so that nothing is lost, and it leaves room for the log's own lines.
func (s *LogStream) Copier() io.Writer { return copier{s} }

type copier struct{ stream *LogStream }

func (c copier) Write(data []byte) (int, error) {
	const limit = maxBacklog / 2
	c.stream.await(stalledAfter, func() bool { return len(c.stream.backlog) < limit })
	c.stream.add(data, limit)
	return len(data), nil
}

func (s *LogStream) setFormat(format func(io.Writer) slog.Handler) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.format = format
}
