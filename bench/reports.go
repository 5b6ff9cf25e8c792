package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/rules/activity"
)

func (l *lab) reports(ctx context.Context) (rows []row) {
	for _, open := range []int{1, activity.MaxTurns} {
		took := inTurn(l, func(s site) time.Duration {
			folder := must(os.MkdirTemp("", "bench"))
			defer func() { check(os.RemoveAll(folder)) }()
			path := filepath.Join(folder, "socket")
			defer start(l.program(s, "heartbeat-writer", "--agents", "reporter", "--socket", path)).kill()
			return timeReports(ctx, path, open)
		})
		rows = append(rows, rowOf("A report with 4 KiB of text, mean, open turns: "+count(open), took, show, ""))
	}
	return rows
}

// timeReports takes the mean, since a median would hide the reports that wait while all the turns are judged.
func timeReports(ctx context.Context, path string, open int) time.Duration {
	client := &http.Client{Transport: &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", path)
	}}}
	defer client.CloseIdleConnections()
	post := func(reports ...activity.Report) error {
		body := bytes.NewReader(must(json.Marshal(activity.Batch{Reports: reports})))
		reply, err := client.Do(must(http.NewRequestWithContext(ctx, http.MethodPost, "http://sidecar/api/v1/activity", body)))
		if err != nil {
			return err
		}
		defer reply.Body.Close()
		if text := must(io.ReadAll(reply.Body)); reply.StatusCode != http.StatusOK {
			return fmt.Errorf("the sidecar answers %s", text)
		}
		return nil
	}
	for n := range open {
		eventually(func() error { return post(activity.Report{Turn: fmt.Sprint(n), Event: activity.EventStart}) })
	}

	const line = "12:00:07 tests/test_cart.py:41: AssertionError in 0.31s (request 9f2c77ab)\n"
	text := strings.Repeat(line, 4<<10/len(line)+1)
	var samples []time.Duration
	for n, began := 0, time.Now(); time.Since(began) < 10*time.Second; n++ {
		call := activity.Report{Turn: fmt.Sprint(n % open), Call: fmt.Sprint(n)}
		tool, result := call, call
		tool.Event, tool.Tool, tool.Arguments = activity.EventTool, "bash", fmt.Appendf(nil, `{"command": "pytest -k %d"}`, n)
		result.Event, result.Text = activity.EventResult, &text
		check(post(tool))
		samples = append(samples, timed(func() { check(post(result)) })())
	}
	return mean(samples)
}
