package work

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/lubdub-go/lubdub/internal/agentapi/socket"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

const progressFileVariable = "LUBDUB_PROGRESS_FILE"

// progressFile takes `lubdub progress` out of Codex's sandbox, which forbids sockets and allows writes in the temporary
// folder. Unlike the socket it can do nothing else, and only for the run's own claim. Its methods do nothing on nil.
type progressFile struct {
	claim  *heartbeat.Claim
	file   *os.File // kept open, so that a link in its place leads nowhere
	offset int64
}

// LeaveProgress appends a report to the file of the run that this process belongs to, and reports whether it could.
func LeaveProgress(task string, token int64, report heartbeat.Progress) bool {
	invalid := cmp.Or(
		limits.Text("step", report.Step, limits.MaxStep), limits.Text("checkpoint", report.Checkpoint, limits.MaxCheckpoint))
	if invalid != nil || task != os.Getenv("LUBDUB_TASK_ID") || fmt.Sprint(token) != os.Getenv("LUBDUB_TASK_TOKEN") {
		return false
	}
	file, err := os.OpenFile(os.Getenv(progressFileVariable), os.O_WRONLY|os.O_APPEND, 0)
	return err == nil && errors.Join(json.NewEncoder(file).Encode(report), file.Close()) == nil
}

func openProgressFile(claim *heartbeat.Claim, folder string) *progressFile {
	file, err := os.OpenFile(filepath.Join(folder, socket.ProgressFile), os.O_RDONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil { // `lubdub progress` then says that it cannot connect
		return nil
	}
	return &progressFile{claim: claim, file: file}
}

func (p *progressFile) env() []string {
	if p == nil {
		return nil
	}
	return []string{progressFileVariable + "=" + p.file.Name()}
}

// passOn reports what has been added, as one report. While the store is away, that stays in the file.
func (p *progressFile) passOn(ctx context.Context) {
	const most = 4 << 20
	if p == nil {
		return
	}
	added, _ := io.ReadAll(io.NewSectionReader(p.file, p.offset, most)) // the rest is read next time
	if added = added[:bytes.LastIndexByte(added, '\n')+1]; len(added) == 0 {
		return
	}
	var sum heartbeat.Progress
	for line := range bytes.Lines(added) {
		var next heartbeat.Progress
		if json.Unmarshal(line, &next) == nil {
			sum.Step, sum.Checkpoint = cmp.Or(next.Step, sum.Step), cmp.Or(next.Checkpoint, sum.Checkpoint)
			sum.Expect = next.Expect
		}
	}
	if !errors.Is(p.claim.Progress(ctx, sum), fleet.ErrUnavailable) && ctx.Err() == nil {
		p.offset += int64(len(added))
	}
}

// close still saves the checkpoint of a command that was told to end.
func (p *progressFile) close(ctx context.Context) {
	if p == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	p.passOn(ctx)
	_ = errors.Join(p.file.Close(), os.Remove(p.file.Name())) // it is in the temporary folder
}
