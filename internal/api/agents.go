package api

import (
	"context"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/host"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

type agentPath struct {
	Agent string `path:"agent"`
}

type agentCall[B any] struct {
	Agent string `path:"agent"`
	Body  B
}

type instanceCall[B any] struct {
	Instance string `path:"instance" doc:"An id of the caller's choosing, new for each run of its process."`
	Body     B
}

type beatRequest struct {
	Agents  []string `json:"agents" minItems:"1" maxItems:"10000" nullable:"false"`
	Host    string   `json:"host,omitempty" empty:"ok"`
	PID     int      `json:"pid,omitempty" empty:"ok" minimum:"0" doc:"With a pid, a new instance counts as a restart."`
	Release string   `json:"release,omitempty" empty:"ok"`
}

type beatReply struct {
	Instance            string  `json:"instance"`
	BeatIntervalSeconds float64 `json:"beat_interval_seconds" doc:"When to beat again."`
}

func (s *Server) infraBeat(ctx context.Context, in *instanceCall[beatRequest]) (beatReply, error) {
	writer, err := host.NewWriter(s.db, host.Options{
		Instance: in.Instance, Agents: in.Body.Agents, Machine: in.Body.Host, PID: in.Body.PID,
		Release: in.Body.Release, Log: s.log,
	})
	if err != nil {
		return beatReply{}, err
	}
	err = writer.BeatAgainSoon(ctx)
	return beatReply{in.Instance, storeio.From(s.db).Policy().BeatInterval.Seconds()}, err
}

type exitRequest struct {
	Planned bool   `json:"planned,omitempty" empty:"ok" doc:"A clean exit or a requested stop: its tasks use no attempt."`
	Unasked bool   `json:"unasked,omitempty" empty:"ok" doc:"Nobody requested this clean exit: a task it held uses an attempt."`
	Detail  string `json:"detail,omitempty" example:"exited with status 3"`
}

func (s *Server) reportExit(ctx context.Context, in *instanceCall[exitRequest]) error {
	if err := limits.Name("instance id", in.Instance); err != nil {
		return err
	}
	var known records.Instance
	if _, err := storeio.From(s.db).Read(ctx, records.One(&known, in.Instance)); err != nil {
		return err
	}
	if !known.Exists() {
		return errs.New(fleet.ErrNotFound, "there is no instance %q", in.Instance).
			WithHint("Report the exit under the id that its beats had.")
	}
	writer, err := host.NewWriter(s.db, host.Options{Instance: known.ID, Agents: known.Agents, Log: s.log})
	if err != nil {
		return err
	}
	exit := records.Exit{Planned: in.Body.Planned, Unasked: in.Body.Unasked, Detail: in.Body.Detail}
	// A process that is ending may not stay for the reply.
	return writer.ReportExit(context.WithoutCancel(ctx), exit)
}
