package webhook

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// codeAlertRefused is only ever sent: it stands for alerts that a receiver does not take.
const codeAlertRefused fleet.Code = "ALERT_REFUSED"

const (
	// suspectAfter is how many failures that may be the receiver's own it takes to suspect the message.
	suspectAfter = 5
	// convictAfter is how many notices in a row then have to get through: a receiver that comes and goes may take one.
	convictAfter = 3
)

// outbox is a message on its way. Its JSON is what a receiver's record keeps.
//
// A message that a receiver does not take is made smaller until it does: first
// without the events' details, then in halves. Nothing is given up unless the
// receiver has just taken a notice, which shows that the fault is not its own.
type outbox struct {
	message
	Failures int  `json:"failures,omitempty"`
	Brief    bool `json:"brief,omitempty"`
	Part     int  `json:"part,omitempty"` // how many of the events to try; 0 is all
	Notice   bool `json:"notice,omitempty"`
	Noticed  int  `json:"noticed,omitempty"` // how many notices were taken since one was not
}

func (o *outbox) empty() bool { return len(o.Events) == 0 }

func (o *outbox) stored() string {
	if o.empty() {
		return ""
	}
	return string(encode(o))
}

func (o *outbox) part() []fleet.Event {
	return o.Events[:min(cmp.Or(o.Part, maxEvents), len(o.Events))]
}

// next returns what to send. Each form has an id of its own, which a retry repeats.
func (o *outbox) next() message {
	m := o.message
	m.Events = o.part()
	switch {
	case o.Notice:
		m.ID, m.Events = m.ID+"_notice", []fleet.Event{{
			At: m.At, Code: codeAlertRefused, Severity: ranked(o.Events)[0].Severity,
			Subject: records.FleetSubject, Change: fleet.Action,
			Detail: "this receiver did not take " + human.Count(len(o.Events), "event") + "; the monitor's log says why",
		}}
	case o.Brief:
		m.ID, m.Events = fmt.Sprint(m.ID, "_brief_", len(o.part())), slices.Clone(o.part())
		for i := range m.Events {
			m.Events[i].Detail = ""
		}
	}
	return m
}

// outcome is what follows from a try.
type outcome struct {
	// wait is set if the receiver is failing, so that the next try has to back off.
	wait bool
	// rest is how long the receiver has asked to be left alone.
	rest time.Duration
	// dropped is the event that was given up, if any.
	dropped *fleet.Event
}

// advance takes the result of sending next.
func (o *outbox) advance(failure error) outcome {
	reply, _ := errors.AsType[refusal](failure)
	blames := []int{http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity}
	switch {
	case failure == nil && o.Notice:
		o.Notice, o.Noticed = false, o.Noticed+1
	case failure == nil:
		o.remove(len(o.part()))
	case reply.retryAfter > 0 || reply.status == http.StatusTooManyRequests:
		return outcome{wait: true, rest: reply.retryAfter} // it has said that the trouble is its own
	case o.Notice:
		o.Notice, o.Noticed, o.Brief, o.Part = false, 0, false, 0
		return outcome{wait: true}
	case slices.Contains(blames, reply.status):
		return o.shrink(1)
	case o.Noticed > 0:
		return o.shrink(convictAfter)
	default:
		o.Failures++
		o.Notice = o.Failures >= suspectAfter
		return outcome{wait: !o.Notice}
	}
	return outcome{}
}

// shrink gives the smallest form up once the receiver has taken that many notices.
func (o *outbox) shrink(notices int) outcome {
	switch size := len(o.part()); {
	case !o.Brief:
		o.Brief = true
	case size > 1:
		o.Part = size / 2
	case o.Noticed < notices:
		o.Notice = true
	default:
		dropped := o.Events[0]
		o.remove(1)
		return outcome{dropped: &dropped}
	}
	return outcome{}
}

// remove takes out the first events. The rest start afresh, as a message of their own.
func (o *outbox) remove(n int) {
	rest := o.message
	rest.Events = rest.Events[n:]
	rest.ID = newID()
	*o = outbox{message: rest}
}
