package stream

import (
	"maps"
	"slices"
	"strings"

	"github.com/lubdub-go/lubdub/pkg/fleet"
)

type claudeUsage struct {
	Input      int64 `json:"input_tokens"`
	Cached     int64 `json:"cache_read_input_tokens"`
	CacheWrite int64 `json:"cache_creation_input_tokens"`
	Output     int64 `json:"output_tokens"`
}

func (u claudeUsage) usage() fleet.Usage {
	return fleet.Usage{Input: u.Input, Cached: u.Cached, CacheWrite: u.CacheWrite, Output: u.Output}
}

// claudeTotals is what a result says was used.
type claudeTotals struct {
	// Recent is since the last result, and Session since the session began, which may be before this run.
	Recent  byModel `json:"model_usage_since_last_result"`
	Session byModel `json:"modelUsage"`
	// These name no model, and Usage leaves out the sub-agents.
	Usage claudeUsage
	Cost  float64 `json:"total_cost_usd"`
}

type byModel map[string]fleet.Usage

func (b *byModel) UnmarshalJSON(data []byte) error {
	const believable = 64 << 10
	if len(data) > believable {
		return nil
	}
	models, _ := decode[map[string]struct {
		InputTokens, CacheReadInputTokens, CacheCreationInputTokens, OutputTokens int64
		CostUSD                                                                   float64
		CostBasis                                                                 string
	}](data)
	*b = byModel{}
	for name, m := range models {
		if m.CostBasis == "unknown" { // it has guessed
			m.CostUSD = 0
		}
		name, _, _ = strings.Cut(name, "[") // replies name the model without the size of its context
		(*b)[name] = plus((*b)[name], fleet.Usage{
			Input: m.InputTokens, Cached: m.CacheReadInputTokens, CacheWrite: m.CacheCreationInputTokens,
			Output: m.OutputTokens, CostUSD: m.CostUSD,
		})
	}
	return nil
}

// claudeLedger counts each reply's tokens as they show, so that a budget can stop the run. A result then adds what
// no reply showed, such as the sub-agents' output and compactions, and Claude Code's own price for it all.
type claudeLedger struct {
	replies []*claudeReply // the latest of each turn
	counted byModel        // since the last result
	session string
	total   byModel // of the session, at the last result
}

type claudeReply struct {
	turn          *turn
	id, model     string
	seen, counted fleet.Usage
}

func (l *claudeLedger) enter(session string) {
	if session != l.session {
		l.session, l.total = session, nil
	}
}

// begin notes a reply, which the stream may show several times.
func (l *claudeLedger) begin(t *turn, message claudeMessage) {
	if last := l.replyOf(t); last == nil || last.id != message.ID {
		l.replies = slices.DeleteFunc(l.replies, func(reply *claudeReply) bool { return reply == last })
		reply := &claudeReply{turn: t, id: message.ID, model: label(message.Model), seen: message.Usage.usage()}
		l.replies = append(l.replies[max(0, len(l.replies)-maxOpen):], reply)
	}
}

func (l *claudeLedger) replyOf(t *turn) *claudeReply {
	if i := slices.IndexFunc(l.replies, func(reply *claudeReply) bool { return reply.turn == t }); i >= 0 {
		return l.replies[i]
	}
	return nil
}

// count reports what is new in the usage of a turn's latest reply.
func (l *claudeLedger) count(t *turn, usage claudeUsage) {
	reply := l.replyOf(t)
	if reply == nil {
		return
	}
	reply.seen = plus(reply.seen, beyond(usage.usage(), reply.seen))
	fresh := beyond(reply.seen, reply.counted)
	reply.counted = reply.seen
	if l.counted == nil || len(l.counted) > maxOpen {
		l.counted = byModel{}
	}
	l.counted[reply.model] = plus(l.counted[reply.model], fresh)
	t.used(reply.model, fresh, fleet.Usage{})
}

// settle reports what a result adds, and whether that names any usage.
func (l *claudeLedger) settle(t *turn, totals claudeTotals) (used bool) {
	recent := l.recent(totals)
	// A gateway's replies may name a model otherwise than the totals do.
	aliases := slices.DeleteFunc(slices.Sorted(maps.Keys(l.counted)), func(name string) bool {
		_, named := recent[name]
		return named
	})
	for _, model := range slices.Sorted(maps.Keys(recent)) {
		rest, name := recent[model], model
		used = used || rest.Tokens() > 0
		var known fleet.Usage
		for _, other := range append(slices.Clip(aliases), model) {
			if other != model && l.counted[model].Tokens() > 0 {
				continue
			}
			if part := beyond(l.counted[other], beyond(l.counted[other], rest)); part.Tokens() > 0 {
				l.counted[other], rest, known, name = beyond(l.counted[other], part), beyond(rest, part), plus(known, part), other
			}
		}
		if rest.CostUSD == 0 {
			known = fleet.Usage{}
		}
		t.used(name, rest, known)
	}
	return used
}

// recent returns what was used since the last result, from the best of the totals that this one has.
func (l *claudeLedger) recent(totals claudeTotals) byModel {
	before := l.total
	if len(totals.Session) == 0 {
		l.total = byModel{"": {CostUSD: totals.Cost}}
		usage := totals.Usage.usage()
		usage.CostUSD = more(totals.Cost, before[""].CostUSD)
		return byModel{"": usage}
	}
	l.total = totals.Session
	if len(totals.Recent) > 0 {
		return totals.Recent
	}
	recent := byModel{}
	for model, usage := range totals.Session {
		recent[model] = beyond(usage, before[model])
	}
	return recent
}
