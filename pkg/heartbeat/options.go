package heartbeat

import (
	"cmp"
	"log/slog"
	"os"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/config/textfile"
	"github.com/lubdub-go/lubdub/internal/host"
	"github.com/lubdub-go/lubdub/internal/rules/spend"
)

// Option configures an [Agent] or a [Writer]. One that would have no effect there is refused with [fleet.ErrInvalid].
// An Agent takes a Writer's options for the Writer that [Agent.Work] runs, so not if [WithInstance] names another's.
type Option func(*settings)

type settings struct {
	log     *slog.Logger
	host    string
	pid     int
	release string
	probe   Probe

	instance    string
	instanceSet bool

	expect time.Duration
	tier   string
	budget []string

	// The name of an option that was given and asks something of only one of the two.
	forWriter, forAgent string
}

func (s settings) checkForWriter() error {
	if s.forAgent != "" {
		return errs.Invalidf("%s does not apply to a Writer, which claims nothing", s.forAgent).WithHint("Give it to NewAgent.")
	}
	return nil
}

func (s settings) checkForAgent() error {
	if s.forWriter != "" && s.instanceSet && s.instance != "" {
		return errs.Invalidf("%s does not apply to an Agent that is given an instance, since it runs no Writer", s.forWriter).
			WithHint("Give it to the Writer of instance %s.", s.instance)
	}
	_, err := spend.ParseLimits(s.budget)
	return err
}

// asking notes an option's name, unless its value asks for nothing.
func asking(given *string, name string, asks bool) {
	if asks {
		*given = name
	}
}

func newSettings(options []Option) settings {
	machine, _ := os.Hostname() // an unknown host only keeps claims from finding their instance by it
	s := settings{host: machine, pid: os.Getpid(), release: getenv("LUBDUB_RELEASE")}
	for _, option := range options {
		option(&s)
	}
	s.log = cmp.Or(s.log, slog.Default())
	return s
}

func (s settings) hostOptions() host.Options {
	return host.Options{Instance: s.instance, Machine: s.host, PID: s.pid, Release: s.release, Probe: s.probe, Log: s.log}
}

func getenv(name string) string { return textfile.Setting(os.Getenv(name)) }

// WithLogger sets where trouble and recovery are logged. The default is [slog.Default].
func WithLogger(log *slog.Logger) Option { return func(s *settings) { s.log = log } }

// WithInstance names the instance: one run of one process.
//
// A Writer beats as that instance; its default is a new id. An Agent's claims
// belong to it, and are released when it exits; its default is LUBDUB_INSTANCE,
// else the agent's only live instance on this host. An empty id means that an
// Agent's claims belong to no instance. Given any other, [Agent.Work] leaves
// that instance's Writer to the caller.
func WithInstance(id string) Option {
	return func(s *settings) { s.instance, s.instanceSet = id, true }
}

// WithProcess says which process a Writer vouches for. The default is this one.
// A pid of 0 is none, so that a new instance does not count as a restart.
func WithProcess(host string, pid int) Option {
	return func(s *settings) {
		s.host, s.pid = host, pid
		asking(&s.forWriter, "WithProcess", host != "" || pid != 0)
	}
}

// WithRelease labels the instance with a version, for deploy gates. The default is LUBDUB_RELEASE.
func WithRelease(release string) Option {
	return func(s *settings) {
		s.release = release
		asking(&s.forWriter, "WithRelease", release != "")
	}
}

// WithProbe makes a Writer, also the one that [Agent.Work] runs, withhold its beats while probe fails.
func WithProbe(probe Probe) Option {
	return func(s *settings) {
		s.probe = probe
		asking(&s.forWriter, "WithProbe", probe != nil)
	}
}

// WithExpect declares, at every claim of an Agent, that it may then be silent
// for d. It replaces the agent's expect setting in the fleet file.
func WithExpect(d time.Duration) Option {
	return func(s *settings) {
		s.expect = d
		asking(&s.forAgent, "WithExpect", d != 0)
	}
}

// WithTier makes an Agent claim only while one of its models in a tier (simple,
// medium, complex or review) is not cooling, and puts the first such model in [Claim.Model].
func WithTier(tier string) Option {
	return func(s *settings) {
		s.tier = tier
		asking(&s.forAgent, "WithTier", tier != "")
	}
}

// WithBudget gives an Agent limits beside the fleet file's, such as "$20/day" or "500k tokens/turn".
// They go by all that the agent has spent, in any process.
func WithBudget(limits ...string) Option {
	return func(s *settings) {
		s.budget = append(s.budget, limits...)
		asking(&s.forAgent, "WithBudget", len(limits) > 0)
	}
}
