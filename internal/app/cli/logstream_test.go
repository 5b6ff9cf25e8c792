package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/test/faketime"
)

// slowReader takes nothing until it is open, and then needs a while for each write.
type slowReader struct {
	got  bytes.Buffer
	open chan struct{}
	each time.Duration
}

func (r *slowReader) Write(data []byte) (int, error) {
	<-r.open
	time.Sleep(r.each)
	return r.got.Write(data)
}

func TestALogThatIsNotReadBlocksNothingAndCountsWhatItDrops(t *testing.T) {
	faketime.Test(t, func(t *testing.T) {
		reader := &slowReader{open: make(chan struct{})}
		stream := NewLogStream(reader)
		log, err := NewLogger(stream, "json")
		require.NoError(t, err)
		const written = 3000
		began := time.Now()
		for range written {
			log.Info(strings.Repeat("x", 1000))
		}
		assert.Zero(t, time.Since(began))
		for range written {
			_, _ = fmt.Fprintln(stream.Copier(), "copied")
		}
		stream.Flush()
		assert.Equal(t, stalledAfter, time.Since(began), "a stalled reader is waited for once")

		close(reader.open)
		synctest.Wait()
		lines := strings.Split(strings.TrimSpace(reader.got.String()), "\n")
		var note struct {
			Message string
			Lines   int
		}
		require.NoError(t, json.Unmarshal([]byte(lines[len(lines)-1]), &note))
		assert.Contains(t, note.Message, "dropped")
		assert.Equal(t, 2*written, len(lines)-1+note.Lines)
	})
}

func TestAFloodIsCopiedWholeToAReaderThatKeepsReading(t *testing.T) {
	faketime.Test(t, func(t *testing.T) {
		reader := &slowReader{open: make(chan struct{}), each: time.Millisecond}
		close(reader.open)
		stream := NewLogStream(reader)
		var want bytes.Buffer
		for i := range 200 {
			piece := strings.Repeat(fmt.Sprintln("line", i), 4000)
			want.WriteString(piece)
			_, _ = stream.Copier().Write([]byte(piece))
		}
		stream.Flush()
		assert.True(t, bytes.Equal(want.Bytes(), reader.got.Bytes()), "got %d of %d bytes", reader.got.Len(), want.Len())
	})
}
