package api

import "context"

type turnPath struct {
	Agent string `path:"agent"`
	Turn  string `path:"turn"`
}

func (s *Server) abortTurn(ctx context.Context, in *turnPath) error {
	return s.operator.AbortTurn(ctx, in.Agent, in.Turn)
}
