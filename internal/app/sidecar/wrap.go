package sidecar

import (
	"context"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/lubdub-go/lubdub/internal/agentapi/socket"
	"github.com/lubdub-go/lubdub/internal/app/cli"
	"github.com/lubdub-go/lubdub/internal/base/random"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/host/restart"
	"github.com/lubdub-go/lubdub/internal/host/succession"
	"github.com/lubdub-go/lubdub/internal/proc"
	"github.com/lubdub-go/lubdub/internal/rules/records"
)

// wrap runs the command as a child and returns how it ended. The child starts
// first, and nothing that goes wrong with the store ends it.
func (s *sidecar) wrap(streams proc.ChildOptions) proc.Exit {
	// The child gets signals passed on. Holding them here too lets its exit be reported after it has gone.
	held := make(chan os.Signal, 1)
	signal.Notify(held, syscall.SIGPIPE)
	defer signal.Stop(held)
	stopping, release := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer release()

	var streak restart.Streak
	for first := true; ; first = false {
		began := time.Now()
		i, child, err := s.startChild(streams)
		if err != nil {
			cli.PrintError(s.complaints, program, err)
			return proc.Exit{Status: proc.StartFailureStatus(err)}
		}
		if first {
			defer s.keepRunning(s.services())()
		}
		exit, hung := i.attend(stopping, child)
		if !hung || !s.pause(stopping, streak.Pause(time.Since(began))) {
			return exit
		}
	}
}

// startChild starts the command as a new instance.
func (s *sidecar) startChild(options proc.ChildOptions) (*instance, *proc.Child, error) {
	i := &instance{sidecar: s, id: random.ID(), opened: make(chan struct{})}
	env, err := i.startProxy(s.childEnv(i.id))
	if err != nil {
		return nil, nil, err
	}
	i.lock = succession.Hold(i.id, s.log)
	options.Env = socket.Offer(env, i.listenForChild())
	options.Hold, options.Whole = i.lock.File(), s.restartHung
	child, err := proc.StartChild(s.command, options)
	if err != nil {
		i.proxy.Close(true)
		i.closeSocket()
		i.lock.Close(true)
		return nil, nil, err
	}
	i.lock.Vouch(child.PID())
	defer close(i.opened)
	if err := i.open(child.PID()); err != nil {
		i.closeSocket()
		s.log.Error("the command runs on, but without heartbeats", timing.ErrorAttrs(err)...)
	}
	return i, child, nil
}

// attend beats for a child until it ends, or is ended as hung, and reports that.
func (i *instance) attend(stopping context.Context, child *proc.Child) (_ proc.Exit, hung bool) {
	stopLoops := i.keepRunning(i.loops())
	defer context.AfterFunc(stopping, i.lock.Stopping)()
	if i.host != nil {
		defer context.AfterFunc(stopping, i.host.Turns.StopListening)()
	}
	why := i.awaitEnd(stopping, child)
	exit := child.Wait()
	i.proxy.Close(exit.Status != 0)
	stopLoops()
	gaveUp := i.restartHung && exit.Status == statusGaveUp && !exit.Asked && stopping.Err() == nil
	if i.mayEnd { // any script may be watched, and only a worker's status means that
		gaveUp = gaveUp && i.host != nil && i.host.HasWorker()
	}
	switch {
	case why != "":
		i.reportExit(records.Exit{Detail: "was ended by its sidecar: it " + why})
	case gaveUp:
		i.reportExit(records.Exit{Detail: exit.String() + ", to be started again"})
	default:
		i.reportExit(explain(stopping, exit))
	}
	return exit, why != "" || gaveUp
}

// statusGaveUp is EX_TEMPFAIL. A worker exits with it when only a restart can end the work that it has hanging.
const statusGaveUp = 75

// keepRunning runs services until stop is called, whatever goes wrong with them. stop waits for them.
func (s *sidecar) keepRunning(services []service) (stop func()) {
	var said sync.Map
	return timing.Go(context.Background(), func(ctx context.Context) {
		runAll(ctx, services, func(err error) bool {
			if _, repeated := said.LoadOrStore(err.Error(), true); !repeated {
				s.log.Error("the command runs on, and the sidecar keeps trying", timing.ErrorAttrs(err)...)
			}
			return true
		})
	})
}

func (s *sidecar) childEnv(instance string) []string {
	// The system limits a variable's size, and a gateway's agents change. Without the list, the child asks the store.
	const maxList = 32 << 10
	agents := strings.Join(s.agents(), ",")
	if len(agents) > maxList || s.gateway != nil {
		agents = ""
	}
	env := append(slices.Clip(s.env), "LUBDUB_INSTANCE="+instance, "LUBDUB_INSTANCE_AGENTS="+agents)
	if s.gateway != nil && os.Getenv("OPENCLAW_NO_RESPAWN") == "" {
		env = append(env, "OPENCLAW_NO_RESPAWN=1") // else it may restart into a detached process, which nothing watches
	}
	if s.release != "" {
		env = append(env, "LUBDUB_RELEASE="+s.release)
	}
	return env
}
