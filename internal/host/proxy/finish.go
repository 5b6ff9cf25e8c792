package proxy

import (
	"strconv"
	"time"

	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// outputEvery is how often a stream's text is reported.
const outputEvery = 100 * time.Millisecond

// ending is how a call has ended. The zero value is a whole reply.
type ending struct {
	// err cut it short. told means that the client gets that as a status, and not as a broken stream.
	err  error
	told bool
	// refused is the vendor's own error.
	refused *activity.Report
	// free means that the vendor has done no work for it.
	free bool
}

// output returns the report of what the model has produced since the last one, if anything.
func (c *call) output() []activity.Report {
	if !c.reply.alive {
		return nil
	}
	report := activity.Report{Event: activity.EventOutput}
	if len(c.reply.text.start) > 0 {
		report.Text = new(c.reply.text.String())
	}
	c.reply.alive, c.reply.text, c.reportedAt = false, excerpt{}, time.Now()
	return []activity.Report{report}
}

// finish reports the end of the call, once. It runs before the client can see that end, so the host has counted
// the call before the next one asks to be sent.
func (c *call) finish(how ending) {
	if c.finished {
		return
	}
	c.finished = true
	t, stop := c.turn, c.stop()
	reports := c.output()
	result := activity.Report{Event: activity.EventResult, Call: c.id, Model: c.model, Usage: c.usage(how)}
	var end *activity.Report
	over := false
	switch {
	case how.refused != nil:
		how.refused.Model, result.Outcome = c.model, activity.OutcomeError
		reports = append(reports, *how.refused, result)
		if over = !mayPass(*how.refused) || !c.readable; over {
			end = new(t.end(activity.OutcomeError, how.refused.Error))
		}
	case how.err == nil:
		result.Outcome = activity.OutcomeOK
		reports = append(append(reports, result), c.goOn()...)
		if over = !t.awaitsResults; over {
			end = new(t.end(activity.OutcomeOK, ""))
		}
	case stop != nil:
		result.Outcome = activity.OutcomeAborted
		reports = append(reports, result)
		// The host decides anew on a turn that it has refused from its start.
		over = c.isNew && !c.sent.Load()
	case c.ctx.Err() != nil && c.reply.size > 0: // the client has heard enough
		result.Outcome = activity.OutcomeAborted
		reports, end, over = append(reports, result), new(t.end(activity.OutcomeAborted, "")), true
	default: // a timeout of the client's, or a broken connection
		const why = "the model call got no whole reply"
		result.Outcome = activity.OutcomeError
		reports = append(reports, activity.Report{Event: activity.EventRefused, Model: c.model, Error: why}, result)
		if over = !c.readable; over {
			end = new(t.end(activity.OutcomeError, why))
		}
	}
	if c.id == "" { // the turn had ended before this request
		c.proxy.turns.release(t, over, how.told)
		return
	}
	if end != nil {
		reports = append(reports, *end)
	}
	c.report(reports...)
	if stopped := c.proxy.turns.release(t, over, stop != nil && how.told); stopped && end == nil {
		c.report(t.end(activity.OutcomeAborted, ""))
	}
}

// goOn opens the tool calls of a whole reply, unless it is the turn's answer.
func (c *call) goOn() (reports []activity.Report) {
	t := c.turn
	if final := c.reply.final(c.final); final != nil {
		return []activity.Report{{Event: activity.EventOutput, Text: new(final.arguments.String())}}
	}
	if !c.readable { // nor could its results be read
		return nil
	}
	t.calls, t.response, t.awaitsResults = nil, c.reply.id, len(c.reply.calls) > 0
	for i, call := range c.reply.calls {
		id := c.id + "-" + strconv.Itoa(i)
		t.calls = append(t.calls, openCall{vendorID: call.id, id: id})
		reports = append(reports, activity.Report{
			Event: activity.EventTool, Call: id, Tool: call.name, Arguments: call.arguments.json(),
		})
	}
	return reports
}

// usage is the vendor's count. What a call that was cut, or that names none, has used is estimated from its size.
func (c *call) usage(how ending) fleet.Usage {
	u := c.reply.usage
	if !c.sent.Load() || how.free || how.refused != nil && c.reply.size == 0 {
		return u
	}
	if u.Tokens() == 0 || how.err != nil || how.refused != nil {
		u.Output = max(u.Output, int64(c.reply.size+bytesPerToken-1)/bytesPerToken)
	}
	if u.Tokens() == u.Output {
		u.Input = int64(c.inputSize+bytesPerToken-1) / bytesPerToken
	}
	return u
}
