package api

import "context"

type turnPath struct {
	Agent    string `path:"agent"`
	Turn     string `path:"turn"`
	Instance string `query:"instance" doc:"Needed if several instances have a turn of that id."`
}

func (s *Server) abortTurn(ctx context.Context, in *turnPath) error {
	return s.operator.AbortTurnOn(ctx, in.Instance, in.Agent, in.Turn)
}
