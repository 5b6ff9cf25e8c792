package host

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lubdub-go/lubdub/internal/agentapi"
	"github.com/lubdub-go/lubdub/internal/agentapi/apierror"
	"github.com/lubdub-go/lubdub/internal/agentapi/socket"
	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/config/textfile"
	"github.com/lubdub-go/lubdub/internal/host/succession"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Session is a process's tie to its host, which is a sidecar or the process itself. All the agents that a process runs
// on one handle share it, so that one process is one instance.
type Session struct {
	agentapi.API
	Link *agentapi.Link
	// Store names the store for people.
	Store string
	// Inherited means that the environment named the instance, and that the process could do without it.
	Inherited bool

	key     sessionKey
	all     *sessions
	users   map[string]int // by agent. One that has just left has 0.
	sidecar *socket.Client
	host    *Host
	stop    func() // ends the beats, if they are this process's
}

// sessionKey tells apart the sessions that cannot be one instance.
type sessionKey struct {
	instance         string // if another beats for it
	onSocket         bool
	machine, release string
	pid              int
	probed           *Member // a probe speaks for one agent alone
}

type sessions struct {
	mu   sync.Mutex
	open map[sessionKey]*Session
}

// Member is an agent of this process. Its Options apply if the process becomes its own host, except for Instance,
// which names an instance that another process may beat for.
type Member struct {
	Options
	DB    *fleet.DB // nil if it has only a socket
	Agent string
	// Named means that the program gave the instance, and not the environment.
	Named bool
}

// Need says what a Session is for.
type Need int

// The needs.
const (
	ForTasks    Need = iota
	ForTurns         // accepts a sidecar on any store
	OwnInstance      // accepts no other process's instance
)

// Join ties the agent to a host: the sidecar whose socket serves it, else an instance for which another process beats,
// else this process's own. The end of ctx means that the process has been asked to stop. Call leave when the agent is
// done, with how the process ends if it is the last.
func (m *Member) Join(ctx context.Context, need Need) (_ *Session, leave func(records.Exit), _ error) {
	wanted, err := m.choose(ctx, need)
	if err != nil {
		return nil, nil, err
	}
	all := &sessions{}
	if m.DB != nil {
		all = storeio.Shared[sessions](m.DB)
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	s := all.open[wanted.key]
	if s == nil {
		if err := m.open(ctx, wanted); err != nil {
			return nil, nil, err
		}
		s, wanted.all, wanted.users = wanted, all, map[string]int{}
		if all.open == nil {
			all.open = map[sessionKey]*Session{}
		}
		all.open[s.key] = s
	} else if wanted.sidecar != nil {
		wanted.sidecar.Close()
	}
	s.users[m.Agent]++
	s.updateAgents()
	stopNoting := func() bool { return false }
	if s.host != nil {
		stopNoting = context.AfterFunc(ctx, s.host.Lock.Stopping)
	}
	return s, func(exit records.Exit) {
		stopNoting()
		s.leave(ctx, m.Agent, exit)
	}, nil
}

// choose returns a session that is not open yet.
func (m *Member) choose(ctx context.Context, need Need) (*Session, error) {
	own := &Session{key: sessionKey{machine: m.Machine, pid: m.PID, release: m.Release}}
	if m.Probe != nil {
		own.key.probed = m
	}
	noStore := errs.Invalidf("%s has no store", m.Agent).
		WithHint("Give NewAgent a DB, or run the program under heartbeat-writer.")
	if m.DB != nil {
		_, noStore = agentapi.ClientOf(m.DB)
	}
	if noStore == nil && (need == OwnInstance || m.Named && m.Instance == "") {
		return own, nil
	}
	sidecar, unserved := m.sidecar(ctx, noStore == nil, need)
	switch {
	case unserved == nil:
		return sidecar, nil
	case noStore != nil && m.DB != nil && errors.Is(unserved, fleet.ErrUnavailable):
		return nil, unserved
	case noStore != nil:
		return nil, errs.Errorf("%w; and %s", noStore, unserved.Error())
	case errors.Is(unserved, apierror.ErrNotServed) && !m.Named, !m.isCovered(ctx):
		return own, nil
	}
	return &Session{key: sessionKey{instance: m.Instance}, Inherited: !m.Named}, nil
}

// sidecar returns a session on the socket in the environment, or why that does not serve the agent.
func (m *Member) sidecar(ctx context.Context, hasStore bool, need Need) (*Session, error) {
	path := socket.Offered()
	if path == "" {
		return nil, errors.New(socket.Variable + " is not set")
	}
	const patience = 10 * time.Second // a sidecar starts its child before it serves it
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	client := agentapi.NewClient(path)
	binding, err := client.Binding(ctx)
	sameStore := hasStore && binding.Store == m.DB.String()
	switch err = cmp.Or(err, binding.Check(m.Agent)); {
	case err != nil:
	case m.Named && binding.Instance != m.Instance:
		err = errors.New("the socket serves another instance")
	case hasStore && !sameStore && need == ForTasks:
		err = errors.New("the socket serves another store")
	default:
		if sameStore {
			client.Fallback = NewVerbs(m.DB, binding.Instance, "")
		}
		key := sessionKey{instance: binding.Instance, onSocket: true}
		return &Session{
			API: client, Store: binding.Store, Inherited: sameStore && !m.Named, key: key, sidecar: client.Client,
		}, nil
	}
	client.Close()
	return nil, err
}

// isCovered reports whether another process beats for the agent, as the instance that it has been told of.
func (m *Member) isCovered(ctx context.Context) bool {
	if m.Instance == "" || m.Named {
		return m.Instance != ""
	}
	// The sidecar says so itself, because its child starts before its first beat.
	if agents := textfile.Setting(os.Getenv("LUBDUB_INSTANCE_AGENTS")); agents != "" {
		return slices.Contains(strings.Split(agents, ","), m.Agent)
	}
	var instance records.Instance
	_, err := storeio.From(m.DB).Read(ctx, records.One(&instance, m.Instance))
	return err == nil && instance.Open && instance.Covers(m.Agent)
}

func (m *Member) open(ctx context.Context, s *Session) (err error) {
	if s.sidecar == nil {
		o := m.Options
		o.Instance, o.Agents = s.key.instance, []string{m.Agent}
		if s.host, err = New(m.DB, o); err != nil {
			return err
		}
		s.API, s.Store, s.host.Writer.keepsLeavers = s.host, m.DB.String(), true
	}
	s.Link = agentapi.NewLink(s.API, m.Log)
	if s.key.instance != "" {
		return nil
	}
	// A lock proves nothing of another process, which the options can name.
	if machine, _ := os.Hostname(); m.Machine == machine && m.PID == os.Getpid() {
		s.host.Lock = succession.Hold(s.host.instance, m.Log)
		s.host.Lock.Vouch(m.PID)
	}
	s.stop = timing.Go(ctx, func(ctx context.Context) {
		for s.host.Run(ctx) != nil { // claims meet the same error and end the work; if they do not, it has passed
			timing.Sleep(ctx, time.Second)
		}
	})
	return nil
}

func (s *Session) updateAgents() {
	if agents := slices.Sorted(maps.Keys(s.users)); s.host != nil && !slices.Equal(agents, s.host.Writer.Agents()) {
		_ = s.host.SetAgents(agents) // the names have been checked
	}
}

func (s *Session) leave(ctx context.Context, agent string, exit records.Exit) {
	s.all.mu.Lock()
	defer s.all.mu.Unlock()
	s.users[agent]--
	if slices.Max(slices.Collect(maps.Values(s.users))) > 0 {
		s.dropLater(agent)
		return
	}
	delete(s.all.open, s.key)
	s.Link.Close()
	switch {
	case s.sidecar != nil:
		s.sidecar.Close()
	case s.stop == nil:
		s.host.Close()
	default:
		s.stop()
		if err := s.host.Exit(ctx, exit); err != nil && !errors.Is(err, ErrNeverStored) {
			s.host.log.Warn("exit not reported: the agent will age out instead", timing.ErrorAttrs(err)...)
		}
	}
}

// dropLater stops the beats of an agent that has left, unless the process exits first: its agents leave one by one,
// and the exit is that of them all.
func (s *Session) dropLater(agent string) {
	if s.host == nil {
		return
	}
	time.AfterFunc(s.host.store.Policy().BeatInterval, func() {
		s.all.mu.Lock()
		defer s.all.mu.Unlock()
		if s.users[agent] == 0 && s.all.open[s.key] == s {
			delete(s.users, agent)
			s.updateAgents()
			s.host.Lock.Vouch(s.key.pid) // the process was not stopping after all
		}
	})
}

// Abandoned reports whether the session's sidecar has been gone for so long that the process had better be its own host.
func (s *Session) Abandoned() bool {
	const restart = 10 * time.Second
	return s.Inherited && s.sidecar != nil && s.sidecar.DeadFor() > restart
}

type sessionOfContext struct{}

// WithSession says which session the claim of a handler's context belongs to.
func WithSession(ctx context.Context, s *Session) context.Context {
	return context.WithValue(ctx, sessionOfContext{}, s)
}

// SessionOf returns the session of the context that heartbeat's Work gives to a handler.
func SessionOf(ctx context.Context) *Session {
	return ctx.Value(sessionOfContext{}).(*Session) // any other context is a bug
}
