package fakemodel

import (
	"cmp"
	"context"
	"encoding/hex"
	"encoding/json"
	"os"
	"regexp"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/timing"
)

// Answer is what the model says when no script says otherwise.
const Answer = "All done."

// Refusal is a way in which a vendor says no.
type Refusal string

const (
	// RateLimit is a 429 with the script's RetryAfter.
	RateLimit Refusal = "rate limit"
	// UsageLimit is a subscription's limit, which resets after the script's RetryAfter.
	UsageLimit Refusal = "usage limit"
	// Quota is an account with no credit.
	Quota Refusal = "quota"
	// BadKey is a 401.
	BadKey Refusal = "bad key"
	// Overload is a vendor that has no capacity.
	Overload Refusal = "overload"
)

// Script is what the model does for a prompt. The zero Script answers at once.
type Script struct {
	Answer     string        `json:",omitempty"` // the final text, in place of the package's Answer
	Command    string        `json:",omitempty"` // first call the client's shell tool, or else its first tool, with this
	Loop       bool          `json:",omitempty"` // call Command again after each result
	Delay      time.Duration `json:",omitempty"` // before each reply
	After      string        `json:",omitempty"` // reply only once this file exists
	Hang       bool          `json:",omitempty"` // never reply
	Refuse     Refusal       `json:",omitempty"`
	RetryAfter time.Duration `json:",omitempty"`
	Cached     int           `json:",omitempty"` // how many of the InputTokens were read from the vendor's cache

	// These are for coding agents. Once Claude Code has told of the end of background work, the answer is AnswerAtLast.
	Background  bool   `json:",omitempty"` // run Command in the background
	SubAgent    bool   `json:",omitempty"` // launch a sub-agent, which follows the rest of the script
	StreamUntil string `json:",omitempty"` // stream words before the answer until this file exists

	Model string `json:",omitempty"` // follow the script only for this model; others just answer
	Times int    `json:",omitempty"` // follow it only for this many calls, then just answer
}

// String returns the script as one word, which no quoting changes, to put in a prompt.
func (s Script) String() string { return "script_" + hex.EncodeToString([]byte(encode(s))) }

var (
	scriptWord = regexp.MustCompile(`script_((?:[0-9a-f]{2})+)`)
	toolResult = regexp.MustCompile(`"type": ?"(tool_result|function_call_output)"|"role": ?"tool"|"functionResponse"`)
)

// lastScript returns the script that counts, and the part of the body that follows it.
func lastScript(body string) (script Script, rest string) {
	found := scriptWord.FindAllStringSubmatchIndex(body, -1)
	for i := len(found) - 1; i >= 0; i-- {
		text, _ := hex.DecodeString(body[found[i][2]:found[i][3]]) // the pattern allows only hex
		if json.Unmarshal(text, &script) == nil {                  // a runtime may quote a prompt cut short
			return script, body[found[i][1]:]
		}
	}
	return subAgentScript(body)
}

// hold keeps a reply back for as long as the script says. It reports false once ctx has ended.
func (s Script) hold(ctx context.Context) bool {
	for s.After != "" {
		if _, err := os.Stat(s.After); err == nil || !timing.Sleep(ctx, 50*time.Millisecond) {
			break
		}
	}
	return timing.Sleep(ctx, s.Delay)
}

func (s Script) appliesTo(model string, earlierCalls int) bool {
	return (s.Model == "" || s.Model == model) && (s.Times == 0 || earlierCalls < s.Times)
}

// reply decides between the tool and the answer. A result after the script means that the tool has run.
func (s Script) reply(asked request, rest string) reply {
	r := reply{id: newID(), model: asked.Model, cached: s.Cached, withUsage: asked.StreamOptions.IncludeUsage}
	if (s.SubAgent || s.Background) && len(asked.Tools) > 0 { // a call for a session's title offers none
		return s.codingReply(r, shellTool(asked.Tools), rest)
	}
	if s.Command == "" || len(asked.Tools) == 0 || (toolResult.MatchString(rest) && !s.Loop) {
		r.text = cmp.Or(s.Answer, Answer)
		for _, t := range asked.Tools {
			if t.name() == "final_result" || t.name() == "json" { // how frameworks ask for structured output
				r.tool, r.arguments = t.name(), r.text
			}
		}
		return r
	}
	r.tool = shellTool(asked.Tools)
	r.arguments = encode(object{"command": s.Command})
	if patient, known := shellArguments[r.tool]; known {
		r.arguments = encode(patient(s.Command))
	}
	return r
}

// tool is a tool that the client offers. Chat nests the name, and Gemini has a list.
type tool struct {
	Name     string `json:"name"`
	Function struct {
		Name string `json:"name"`
	} `json:"function"`
	Declarations []tool `json:"functionDeclarations"`
}

func (t tool) name() string {
	if len(t.Declarations) > 0 {
		return t.Declarations[0].Name
	}
	return cmp.Or(t.Name, t.Function.Name)
}

// shellArguments has each runtime's shell tool, with arguments that keep a slow command in the foreground.
var shellArguments = map[string]func(command string) object{
	"Bash":          func(command string) object { return object{"command": command} },
	"exec_command":  func(command string) object { return object{"cmd": command, "yield_time_ms": 60_000} },
	"shell_command": func(command string) object { return object{"command": command, "timeout_ms": 120_000} },
	"exec":          func(command string) object { return object{"command": command, "yieldMs": 120_000} },
}

func shellTool(offered []tool) string {
	for _, t := range offered {
		if shellArguments[t.name()] != nil {
			return t.name()
		}
	}
	return offered[0].name()
}
