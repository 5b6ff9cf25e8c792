package check

import (
	"io"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"github.com/lubdub-go/lubdub/internal/app/cli"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/config/storeenv"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/pkg/failover"
)

const program = "failover-check"

const help = `failover-check reports once on a fleet's health. It writes nothing to the store.

Usage:
  failover-check [flags]

Exit status: 0 ok, 1 warning, 2 critical, 3 could not tell.

The store is Neo4j if NEO4J_URI or NEO4J_PASSWORD is set, else the monitor at LUBDUB_URL, else a local file.

Examples:
  failover-check
  failover-check --agents main,ops --idle-ok --json
  failover-check --release v42 --wait 3m --stable-for 30s --require-monitor
  LUBDUB_READ_TOKEN=... failover-check --url https://lubdub.example.com

Flags:
`

type config struct {
	options                  failover.CheckOptions
	store                    storeenv.Choice
	failOn                   string
	timeout, wait, stableFor time.Duration
	json                     bool

	// answer is what to print instead of running, for --help and --version.
	answer string
}

func parse(args []string) (c config, err error) {
	flags := pflag.NewFlagSet(program, pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.SortFlags = false
	o := &c.options
	roster := cli.RosterFlags(flags, "judge only these comma-separated `names` (or LUBDUB_AGENTS); a missing one is dead")
	flags.StringVar((*string)(&o.Tier), "tier", "both", "the `heartbeats` to judge: both, infra or functional")
	flags.BoolVar(&o.IdleOK, "idle-ok", false, "count a quiet agent as ok")
	flags.StringVar(&c.failOn, "fail-on", "warning", "the mildest `status` that fails: warning or critical")
	flags.BoolVar(&c.json, "json", false, "print the report as JSON")
	cli.DurationVar(flags, &o.InfraThreshold, "infra-threshold", 0, "replace the policy's limit on the infra heartbeat")
	cli.DurationVar(flags, &o.FunctionalThreshold, "functional-threshold", 0,
		"replace the policy's limit on the functional heartbeat")
	cli.DurationVar(flags, &c.timeout, "timeout", driver.CallTimeout, "give up on an answer after this long")
	flags.BoolVar(&o.RequireMonitor, "require-monitor", false, "be critical unless a monitor is running")
	cli.DurationVar(flags, &c.wait, "wait", 0, "keep checking for this long, until the check passes")
	flags.StringVar(&o.Release, "release", "", "count only instances of this `version`")
	cli.DurationVar(flags, &c.stableFor, "stable-for", 0, "pass only after passing for this long without a break")
	c.store.ReadOnly = true
	cli.StoreVars(flags, &c.store)
	showVersion := flags.Bool("version", false, "print the version")
	showHelp := flags.BoolP("help", "h", false, "print this help")

	usage := func(format string, args ...any) (config, error) { return c, cli.Usagef(program, format, args...) }
	if err := flags.Parse(args); err != nil {
		c.json = slices.Contains(args, "--json")
		return usage("%v", err)
	}
	switch c.failOn = human.Tidy(c.failOn); {
	case *showHelp:
		return config{answer: help + flags.FlagUsages()}, nil
	case *showVersion:
		return config{answer: program + " " + cli.Version() + "\n"}, nil
	case flags.NArg() > 0:
		return usage("unexpected argument %.64q", flags.Arg(0))
	case c.failOn != "warning" && c.failOn != "critical":
		return usage("--fail-on takes warning or critical, not %.64q", c.failOn)
	}
	if err := cli.RefuseEmpty(program, flags); err != nil {
		return c, err
	}
	for _, name := range []string{"timeout", "infra-threshold", "functional-threshold"} {
		if flag := flags.Lookup(name); flag.Changed && flag.Value.String() == "0" {
			return usage("--%s is empty or zero; give a time, or leave it out", name)
		}
	}
	o.Agents, err = roster.Agents()
	return c, err
}
