package api

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/lubdub-go/lubdub/internal/agentapi/apierror"
	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/human"
)

// passLog is how the passes of this process have gone.
type passLog struct {
	interval time.Duration

	mu       sync.Mutex
	lastGood time.Time
	lastErr  error
}

type monitorState struct {
	OK                 bool     `json:"ok"`
	LastPassAgeSeconds *float64 `json:"last_pass_age_seconds" doc:"Of the last pass that succeeded."`
	Error              string   `json:"error,omitempty"`

	// symptom is Error without the cause, for callers with no token.
	symptom string
}

func (p *passLog) note(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.lastErr = err; err == nil {
		p.lastGood = time.Now()
	}
}

func (p *passLog) state() monitorState {
	const slowPass = 30 * time.Second
	p.mu.Lock()
	defer p.mu.Unlock()
	state, age, cause := monitorState{}, time.Since(p.lastGood), ""
	if !p.lastGood.IsZero() {
		state.LastPassAgeSeconds = new(age.Round(time.Millisecond).Seconds())
	}
	switch {
	case p.lastErr != nil:
		state.symptom, cause = "the last pass failed", ": "+errs.Text(p.lastErr)
	case p.lastGood.IsZero():
		state.symptom = "no pass has finished yet"
	case age > p.interval+slowPass:
		state.symptom = "no pass has finished for " + human.Rough(age)
	}
	state.OK, state.Error = state.symptom == "", state.symptom+cause
	return state
}

type healthReply struct {
	Status             string  `json:"status" enum:"ok"`
	LastPassAgeSeconds float64 `json:"last_pass_age_seconds"`
}

func (s *Server) health(context.Context, *struct{}) (healthReply, error) {
	state := s.passes.state()
	if !state.OK {
		return healthReply{}, apierror.New(http.StatusServiceUnavailable, "unhealthy",
			"%s\nSee the monitor's log.", state.symptom)
	}
	return healthReply{"ok", *state.LastPassAgeSeconds}, nil
}
