package work

import (
	"cmp"
	"io"
	"strings"
	"sync"

	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/base/secret"
)

// head keeps the start of what is written to it, as much as a result can have.
type head struct {
	kept []byte
	size int // of all of it
}

func (h *head) Write(data []byte) (int, error) {
	h.size += len(data)
	h.kept = append(h.kept, data[:min(len(data), limits.MaxText-len(h.kept))]...)
	return len(data), nil
}

// tail keeps the end of what is written to it. It is safe for concurrent use.
type tail struct {
	limit int
	mu    sync.Mutex
	kept  []byte
}

func (t *tail) Write(data []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.kept = append(t.kept, data[max(0, len(data)-t.limit):]...)
	t.kept = t.kept[max(0, len(t.kept)-t.limit):]
	return len(data), nil
}

// last returns at most size bytes, as text.
func (t *tail) last(size int) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return strings.ToValidUTF8(string(t.kept[max(0, len(t.kept)-size):]), "")
}

type writerFunc func([]byte)

func (f writerFunc) Write(data []byte) (int, error) {
	f(data)
	return len(data), nil
}

// How much of the end of each stream is kept. Stdout is the work itself, so only its last words can be a complaint.
const (
	keptOfStderr = 64 << 10
	keptOfStdout = 4 << 10
)

// output is a bounded part of what a program prints. Secrets are masked before anything is cut.
type output struct {
	// stdout and stderr are for the program, and transcript stands in for the stdout of a stream.
	stdout, stderr, transcript io.Writer
	// masker is the one for results.
	masker *secret.Masker

	result               head
	stdoutEnd, stderrEnd tail
	both                 tail // in the order of their arrival
	maskers              []io.Closer
}

// newOutput masks the secrets of env, and copies stderr to log.
func newOutput(env []string, log io.Writer) *output {
	o := &output{stdoutEnd: tail{limit: keptOfStdout}, stderrEnd: tail{limit: keptOfStderr}, both: tail{limit: limits.MaxOutput}}
	masked := func(masker *secret.Masker, to ...io.Writer) io.Writer {
		w := masker.Writer(io.MultiWriter(to...))
		o.maskers = append(o.maskers, w)
		return w
	}
	forErrors := secret.ForErrors(env)
	logged := writerFunc(func(data []byte) { _, _ = log.Write(data) }) // a closed log is no fault of the task
	o.masker, o.transcript = secret.New(env), masked(forErrors, &o.stdoutEnd, &o.both)
	o.stdout = io.MultiWriter(masked(o.masker, &o.result), o.transcript)
	o.stderr = masked(forErrors, &o.stderrEnd, &o.both, logged)
	return o
}

// close passes on what the maskers have held back.
func (o *output) close() {
	for _, masker := range o.maskers {
		_ = masker.Close() // none of their writers fails
	}
}

// lastWords returns the end of stderr or, if that is blank, of stdout.
func (o *output) lastWords() string {
	const shown = 2 << 10
	said := cmp.Or(strings.TrimSpace(o.stderrEnd.last(keptOfStderr)), strings.TrimSpace(o.stdoutEnd.last(keptOfStdout)))
	return limits.Tail(said, shown)
}
