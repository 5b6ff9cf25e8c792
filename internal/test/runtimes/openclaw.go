package runtimes

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
)

const gatewayToken = "made-up"

// A gateway runs this agent on its claude-cli backend, with this model.
const (
	OnClaudeCode = "coder"
	ClaudeModel  = "claude-sonnet-5"
)

type object = map[string]any

// Gateway is the set-up of an OpenClaw gateway on loopback, with the fake's models fake/m1 and fake/m2.
type Gateway struct {
	Home, ModelURL string
	Port           int
	Agents         []string
	// Plugins is that section of its configuration. It allows only lubdub's, and the one with the claude-cli backend.
	Plugins map[string]any
}

// NewGateway picks a free port. It writes and starts nothing.
func NewGateway(home, modelURL string, agents ...string) (*Gateway, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	return &Gateway{
		Home: home, ModelURL: modelURL, Port: listener.Addr().(*net.TCPAddr).Port, Agents: agents,
		Plugins: object{"allow": []string{"lubdub", "anthropic"}, "slots": object{"memory": "none"}},
	}, listener.Close()
}

// Configure writes its configuration where OpenClaw looks for it. A gateway that runs loads the change.
func (g *Gateway) Configure() error {
	agents := object{}
	for _, name := range g.Agents {
		agents[name] = object{}
		if name == OnClaudeCode {
			agents[name] = object{"model": object{"primary": "claude-cli/" + ClaudeModel}}
		}
	}
	model := func(id string) object { return object{"id": id, "name": id, "contextWindow": 200_000} }
	vendor := object{
		"baseUrl": g.ModelURL + "/v1", "apiKey": "made-up", "api": "openai-completions",
		"models": []object{model("m1"), model("m2")},
	}
	config, err := json.Marshal(object{
		"gateway": object{
			"mode": "local", "bind": "loopback", "port": g.Port, "auth": object{"mode": "token", "token": gatewayToken},
			"http": object{"endpoints": object{"chatCompletions": object{"enabled": true}}},
		},
		"agents": object{
			"ownership": "explicit", "entries": agents,
			"defaults": object{"model": object{"primary": "fake/m1"}, "heartbeat": object{"every": "0m"}},
		},
		"models":    object{"mode": "replace", "catalogRefresh": object{"enabled": false}, "providers": object{"fake": vendor}},
		"plugins":   g.Plugins,
		"logging":   object{"file": filepath.Join(g.Home, "openclaw.log")},
		"skills":    object{"workshop": object{"autonomous": object{"mode": "off"}}}, // its reviews would replay the scripts
		"update":    object{"checkOnStart": false},
		"telemetry": object{"enabled": false},
		"discovery": object{"mdns": object{"mode": "off"}},
	})
	folder := filepath.Join(g.Home, ".openclaw")
	return errors.Join(err, os.MkdirAll(folder, 0o700), os.WriteFile(filepath.Join(folder, "openclaw.json"), config, 0o600))
}

// Ready reports whether it has started.
func (g *Gateway) Ready(ctx context.Context) bool {
	_, err := g.call(ctx, http.MethodGet, "/startupz", "", nil)
	return err == nil
}

// Say runs a turn in a session of an agent's, as a chat would, and returns the body of the reply.
func (g *Gateway) Say(ctx context.Context, agent, session, prompt string) (string, error) {
	body, err := json.Marshal(object{"model": "openclaw/" + agent, "messages": []object{{"role": "user", "content": prompt}}})
	if err != nil {
		return "", err
	}
	return g.call(ctx, http.MethodPost, "/v1/chat/completions", "agent:"+agent+":"+session, body)
}

func (g *Gateway) call(ctx context.Context, method, path, sessionKey string, body []byte) (string, error) {
	url := fmt.Sprintf("http://127.0.0.1:%d%s", g.Port, path)
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header.Set("Authorization", "Bearer "+gatewayToken)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("X-Openclaw-Session-Key", sessionKey)
	request.Close = true // a busy gateway may close an idle connection just as it is used again
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", response.Status, reply)
	}
	return string(reply), err
}
