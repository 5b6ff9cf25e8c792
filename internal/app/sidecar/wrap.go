package sidecar

import (
	"context"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"

	"github.com/lubdub-go/lubdub/internal/cli"
	"github.com/lubdub-go/lubdub/internal/loop"
	"github.com/lubdub-go/lubdub/internal/proc"
	"github.com/lubdub-go/lubdub/internal/random"
)

// wrap runs the command as a child and returns its status. The child starts
// first, and nothing that goes wrong with the store ends it.
func (s *sidecar) wrap(stdin, stdout, stderr *os.File) int {
	// The child gets these signals passed on. Holding them here too lets its exit be reported after it has gone.
	held := make(chan os.Signal, 1)
	signal.Notify(held, syscall.SIGPIPE)
	defer signal.Stop(held)

	instance := random.ID()
	child, err := proc.StartChild(s.command, proc.ChildOptions{Env: s.childEnv(instance), Stdin: stdin, Stdout: stdout, Stderr: stderr})
	if err != nil {
		cli.PrintError(stderr, program, err)
		return proc.StartFailureStatus(err)
	}
	signal.Notify(held, syscall.SIGTERM, os.Interrupt)

	if err := s.open(instance, child.PID()); err != nil {
		s.log.Error("the command runs on, but without heartbeats", loop.ErrorAttrs(err)...)
	} else {
		defer func() { _ = s.store.Close() }()
	}

	ctx, cancel := context.WithCancel(context.Background())
	var exit proc.Exit
	go func() {
		exit = child.Wait()
		cancel()
	}()
	var said sync.Map
	s.runAll(ctx, func(err error) bool {
		if _, repeated := said.LoadOrStore(err.Error(), true); !repeated {
			s.log.Error("the command runs on, and the sidecar keeps trying", loop.ErrorAttrs(err)...)
		}
		return true
	})
	<-ctx.Done()
	if s.writer != nil {
		s.reportExit(exit)
	}
	return exit.Status
}

func (s *sidecar) childEnv(instance string) []string {
	// The system limits a variable's size, and a gateway's agents change. Without the list, the child asks the store.
	const maxList = 32 << 10
	agents := strings.Join(s.agents(), ",")
	if len(agents) > maxList || s.gateway != nil {
		agents = ""
	}
	env := cli.ChildEnv(s.db, "LUBDUB_INSTANCE="+instance, "LUBDUB_INSTANCE_AGENTS="+agents)
	if s.release != "" {
		env = append(env, "LUBDUB_RELEASE="+s.release)
	}
	return env
}
