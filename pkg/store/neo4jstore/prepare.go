package neo4jstore

import (
	"context"
	"errors"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/store/driver"
)

// Start also has the general commit planned, which unlike other statements cannot be repeated if that takes too long.
func (s *store) Start(ctx context.Context, properties []string) error {
	s.properties.CompareAndSwap(nil, &properties)
	if s.started.Load() {
		return nil
	}
	before := s.defined.Load()
	schema, err := s.storedSchema(ctx, once)
	if err == nil {
		_, err = s.call(ctx, repeatable, commitStatement(schema), params{})
	}
	if errors.Is(err, context.DeadlineExceeded) && s.defined.Load() > before {
		return errs.New(driver.ErrWarmingUp, "%w", err)
	}
	s.started.Store(err == nil)
	return err
}

// storedSchema returns the schema whose indexes a statement may name.
func (s *store) storedSchema(ctx context.Context, access access) (int64, error) {
	err := s.prepare(ctx, access)
	return s.schema.Load(), err
}

func (s *store) prepared(access access) bool {
	current := s.schema.Load() >= driver.Schema || time.Since(time.Unix(0, s.readAt.Load())) < driver.SchemaRecheck
	return current && s.connected.Load() && (access == reads || s.setUp.Load())
}

// prepare checks the format. Before a write it sets up an empty store, or starts to bring up an earlier schema.
func (s *store) prepare(ctx context.Context, access access) error {
	if s.prepared(access) {
		return nil
	}
	start := time.Now()
	select {
	case s.gate <- struct{}{}:
		defer func() { <-s.gate }()
	case <-ctx.Done():
		return s.gaveUp(ctx)
	}
	if s.line.crowded.Load() && startsOver(ctx, start) {
		return s.crowdError()
	}
	if s.prepared(access) {
		return nil
	}
	stored, err := s.firstHeader(ctx)
	if err != nil {
		return err
	}
	format, schema := stored.format, stored.schema
	if err := driver.CheckFormat(s, format); err != nil {
		return err
	}
	s.schema.Store(schema)
	s.readAt.Store(time.Now().UnixNano())
	s.connected.Store(true)
	addFrom := func(first int64) func(context.Context) error {
		return func(ctx context.Context) error { return s.createSchema(ctx, first) }
	}
	switch {
	case access == reads:
		s.setUp.Store(schema >= driver.Schema)
		return nil
	case format == 0:
		err = s.settingUp.Start(driver.SchemaTimeout, addFrom(0)).Wait(ctx)
	case schema < driver.Schema:
		s.settingUp.Start(driver.SchemaTimeout, addFrom(schema+1))
	}
	s.setUp.Store(err == nil)
	return s.explain(ctx, err)
}

// firstHeader goes ahead unasked, so that a program of one call pays nothing for crowds.
// It keeps enough of the call's time to tell a crowded server from a silent one.
func (s *store) firstHeader(ctx context.Context) (header, error) {
	start := time.Now()
	if deadline, bounded := ctx.Deadline(); bounded && driver.PatienceFrom(ctx) > 0 && !s.line.wary() {
		early, cancel := context.WithTimeout(ctx, time.Until(deadline)*4/5)
		defer cancel()
		if stored, err := s.readHeader(early); err == nil || early.Err() == nil {
			return stored, s.explain(early, err)
		}
	}
	if err := s.giveWay(ctx); err != nil {
		return header{}, err
	}
	// The server answers, so the read may have met another process's change of schema. Giving it up has ended that.
	if startsOver(ctx, start) && !s.startedOver.Swap(true) {
		return header{}, s.crowdError()
	}
	stored, err := s.readHeader(ctx)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		s.plan(headerStatement) // or a cold server would start over at every try
	}
	return stored, s.explain(ctx, err)
}
