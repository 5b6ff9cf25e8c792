package work

import (
	"io"
	"time"

	"github.com/lubdub-go/lubdub/internal/limits"
)

// output keeps a bounded part of what a program prints, and notices when it prints nothing.
type output struct {
	result []byte // the start of stdout
	size   int    // of all of stdout
	tail   []byte // the end of stderr

	printed chan struct{}
	silence time.Duration
	timer   *time.Timer
}

func newOutput(silence time.Duration, onSilence func()) *output {
	out := &output{printed: make(chan struct{}, 1), silence: silence}
	if silence > 0 {
		out.timer = time.AfterFunc(silence, onSilence)
	}
	return out
}

func (o *output) close() {
	if o.timer != nil {
		o.timer.Stop()
	}
}

type writerFunc func([]byte)

func (f writerFunc) Write(data []byte) (int, error) {
	f(data)
	return len(data), nil
}

func (o *output) stdout() io.Writer {
	return writerFunc(func(data []byte) {
		o.heard()
		o.size += len(data)
		o.result = append(o.result, data[:min(len(data), limits.MaxText-len(o.result))]...)
	})
}

func (o *output) stderr(copyTo io.Writer) io.Writer {
	const kept = 64 << 10
	return writerFunc(func(data []byte) {
		o.heard()
		o.tail = append(o.tail, data...)
		o.tail = o.tail[max(0, len(o.tail)-kept):]
		_, _ = copyTo.Write(data) // a closed log is no fault of the task
	})
}

func (o *output) heard() {
	if o.timer != nil {
		o.timer.Reset(o.silence)
	}
	signal(o.printed)
}

func signal(flag chan<- struct{}) {
	select {
	case flag <- struct{}{}:
	default:
	}
}
