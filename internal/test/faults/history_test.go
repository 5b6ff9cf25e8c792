//go:build linux

package faults

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/random"
)

type verb string

const (
	add      verb = "add"
	claim    verb = "claim"
	progress verb = "progress"
	complete verb = "complete"
	fail     verb = "fail"
	giveUp   verb = "fail for good"
	readRole verb = "read role"

	// These two come from the store, after the run.
	release  verb = "release"
	readTask verb = "read task"
)

type outcome string

const (
	unknown outcome = "" // it may take effect at any time, or never
	stored  outcome = "ok"
	refused outcome = "claim lost"
)

// op is one operation, with all its repeats.
type op struct {
	ID      string  `json:"id"`
	Verb    verb    `json:"verb"`
	Agent   string  `json:"agent,omitempty"`
	Task    string  `json:"task,omitempty"`
	Token   int64   `json:"token,omitempty"` // or a role's epoch
	Outcome outcome `json:"outcome,omitempty"`

	Checkpoint string `json:"checkpoint,omitempty"`
	Result     string `json:"result,omitempty"`
	Status     string `json:"status,omitempty"`
	Holder     string `json:"holder,omitempty"`

	Call   time.Time `json:"call,omitzero"` // zero if only the reply was seen
	Return time.Time `json:"return,omitzero"`
}

func (o op) String() string {
	line, _ := json.Marshal(o)
	return string(line)
}

// history is a file that many processes append to. An operation is written
// before it is sent and again after, each in one write, so a kill loses no line.
type history struct{ file *os.File }

func openHistory(path string) (history, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	return history{file}, err
}

func (h history) begin(o op) op {
	o.Call = time.Now()
	return h.write(o)
}

func (h history) end(o op, result outcome) {
	o.Return, o.Outcome = time.Now(), result
	h.write(o)
}

func (h history) write(o op) op {
	if o.ID == "" {
		o.ID = random.ID()
	}
	// The leading newline ends whatever a kill left of the write before.
	if _, err := h.file.WriteString("\n" + o.String()); err != nil {
		panic(err)
	}
	return o
}

// readHistory returns each operation as it was last written.
func readHistory(path string) ([]op, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var ops []op
	position := map[string]int{}
	for line := range bytes.Lines(data) {
		if !bytes.HasSuffix(bytes.TrimSpace(line), []byte("}")) {
			continue // its writer was killed inside the write, and so never acted on it
		}
		var o op
		if err := json.Unmarshal(line, &o); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		if at, begun := position[o.ID]; begun {
			ops[at] = o
		} else {
			position[o.ID], ops = len(ops), append(ops, o)
		}
	}
	return ops, nil
}
