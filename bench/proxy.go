package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/lubdub-go/lubdub/pkg/failover"
)

// proxies times one step of an agent's turn, directly and through each proxy. The vendor answers at once.
func (l *lab) proxies(ctx context.Context) (rows []row) {
	vendor := httptest.NewServer(instantVendor())
	defer vendor.Close()
	bases := []string{vendor.URL}
	for _, s := range l.sites() {
		cmd := l.program(s, "lubdub", "watch", "caller", "--", "/bin/sh", "-c", "echo $OPENAI_BASE_URL; exec /bin/sleep 3600")
		cmd.Env = append(cmd.Env, "OPENAI_BASE_URL="+vendor.URL)
		watch := start(cmd)
		defer func() { _, _ = watch.Process.Signal(syscall.SIGTERM), watch.Wait() }() // its status is the signal's
		bases = append(bases, watch.line())
	}
	if program, err := exec.LookPath("litellm"); err == nil {
		litellm, base := l.startLiteLLM(ctx, program, vendor.URL)
		defer litellm.kill()
		bases = append(bases, base)
	}

	for _, size := range []int{10_000, 1_000_000} {
		var sides []side
		body := chatRequest(size)
		for _, base := range bases {
			sides = append(sides, rested(timed(func() { check(callModel(ctx, base, body)) })))
		}
		took := interleave(20, 200, sides...)
		added := pair[time.Duration]{took[1] - took[0], took[2] - took[0]}
		beside := "NOT RUN: pip install 'litellm[proxy]'"
		if len(took) > 3 {
			peer := took[3] - took[0]
			beside = fmt.Sprintf("LiteLLM's proxy %s, %.0f times as much", show(peer), ratio(peer, max(added[0], added[1])))
		}
		rows = append(rows, rowOf(fmt.Sprintf("What the proxy adds to a call of %s kB", count(size/1000)), added, show, beside))
	}
	for _, s := range l.sites() {
		if must(failover.Check(ctx, s.db(), failover.CheckOptions{})).Agents[0].FunctionalAgeSeconds == nil {
			check(errors.New("the proxy has reported nothing"))
		}
	}
	return rows
}

// rested keeps a side from paying for what the one before it does after its reply.
func rested(s side) side {
	return func() time.Duration {
		time.Sleep(20 * time.Millisecond)
		return s()
	}
}

// instantVendor always calls a tool, with new arguments, so that each request goes on with one turn that is no loop.
func instantVendor() http.HandlerFunc {
	var calls atomic.Int64
	return func(w http.ResponseWriter, r *http.Request) {
		must(io.Copy(io.Discard, r.Body))
		w.Header().Set("Content-Type", "application/json")
		must(fmt.Fprintf(w, `{"id":"r","object":"chat.completion","created":1,"model":"gpt-4o","choices":[{"index":0,
			"finish_reason":"tool_calls","message":{"role":"assistant","tool_calls":[{"id":"call_0","type":"function",
			"function":{"name":"read","arguments":"{\"page\":%d}"}}]}}],
			"usage":{"prompt_tokens":10,"completion_tokens":2,"total_tokens":12}}`, calls.Add(1)))
	}
}

// chatRequest is a history of tool calls whose results are 2 kB of code each. The last answers the vendor's call.
func chatRequest(size int) []byte {
	type object = map[string]any
	const round = 2000
	code := strings.Repeat("\tif name := lookup(\"key\", table); name != nil {\n", 35)
	messages := []object{{"role": "user", "content": description}}
	for n := size/round - 1; n >= 0; n-- {
		id := fmt.Sprint("call_", n)
		call := object{"id": id, "type": "function", "function": object{"name": "read", "arguments": "{}"}}
		messages = append(messages, object{"role": "assistant", "tool_calls": []object{call}},
			object{"role": "tool", "tool_call_id": id, "content": code})
	}
	return must(json.Marshal(object{"model": "gpt-4o", "messages": messages}))
}

const liteLLMKey = "sk-made-up-for-the-benchmark"

func callModel(ctx context.Context, base string, body []byte) error {
	request := must(http.NewRequestWithContext(ctx, http.MethodPost, base+"/chat/completions", bytes.NewReader(body)))
	request.Header = http.Header{"Content-Type": {"application/json"}, "Authorization": {"Bearer " + liteLLMKey}}
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if text := must(io.ReadAll(reply.Body)); reply.StatusCode != http.StatusOK || !bytes.Contains(text, []byte("call_0")) {
		return fmt.Errorf("the reply is %s", text)
	}
	return nil
}

// startLiteLLM runs its proxy with one model, and with no database, callback or network.
func (l *lab) startLiteLLM(ctx context.Context, program, vendor string) (_ *process, base string) {
	const config = "model_list: [{model_name: gpt-4o, litellm_params: {model: openai/gpt-4o, api_base: %q, api_key: made-up}}]"
	check(os.WriteFile(l.path("litellm.yaml"), fmt.Appendf(nil, config, vendor), 0o600))
	free := must(net.Listen("tcp", "127.0.0.1:0"))
	check(free.Close())
	_, port, _ := strings.Cut(free.Addr().String(), ":")
	cmd := exec.Command(program, "--config", l.path("litellm.yaml"), "--host", "127.0.0.1", "--port", port)
	cmd.Env = []string{"HOME=" + l.folder, "LITELLM_LOCAL_MODEL_COST_MAP=True", "LITELLM_MASTER_KEY=" + liteLLMKey}
	p, base := start(cmd), "http://"+free.Addr().String()
	for giveUp := time.Now().Add(3 * time.Minute); ; time.Sleep(time.Second) {
		err := callModel(ctx, base, chatRequest(10_000))
		if err == nil {
			return p, base
		} else if time.Now().After(giveUp) {
			check(fmt.Errorf("LiteLLM has not started: %w", err))
		}
	}
}
