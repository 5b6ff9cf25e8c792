package stream

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// usage reports the latest replies of the event's turn, from the transcript: no hook has their usage.
// A hook remembers nothing, so it sends each reply several times, and the host counts it once by its id.
func (h Hook) usage() (reports []activity.Report) {
	const tries, pause = 8, 50 * time.Millisecond
	path := h.Transcript
	if h.Agent != "" {
		path = filepath.Join(strings.TrimSuffix(path, ".jsonl"), "subagents", "agent-"+filepath.Base(h.Agent)+".jsonl")
	}
	replies := latestReplies(path)
	// Claude Code writes the transcript a moment late, and after a stop no other hook will look.
	stops := h.Transcript != "" && (h.Name == "Stop" || h.Name == "SubagentStop")
	for try := 0; stops && try < tries && (len(replies) == 0 || replies[0].Stop == "tool_use"); try++ {
		time.Sleep(pause)
		replies = latestReplies(path)
	}
	for _, reply := range replies {
		if reply.Stop != "" && reply.Usage != (claudeUsage{}) {
			reports = append(reports, usageReport(reply.ID, reply.Model, reply.Usage.usage(), fleet.Usage{}))
		}
	}
	return reports
}

// latestReplies returns the model's last few replies since the last prompt, newest first.
func latestReplies(path string) (replies []claudeMessage) {
	const tail, enough = 4 << 20, 16
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	data, _ := io.ReadAll(io.NewSectionReader(file, max(0, info.Size()-tail), tail)) // what could be read will do
	for len(data) > 0 && len(replies) < enough {
		start := bytes.LastIndexByte(data, '\n')
		entry, _ := decode[struct {
			Type    string
			IsMeta  bool
			Message claudeMessage
		}](data[start+1:])
		data = data[:max(start, 0)]
		isResult := slices.ContainsFunc(entry.Message.Content, func(b claudeBlock) bool { return b.Type == "tool_result" })
		switch {
		case entry.Type == "user" && !isResult && !entry.IsMeta:
			return replies
		case entry.Type == "assistant" && (len(replies) == 0 || replies[len(replies)-1].ID != entry.Message.ID):
			replies = append(replies, entry.Message)
		}
	}
	return replies
}
