package sidecar

import (
	"cmp"
	"io"
	"net/url"
	"strings"

	"github.com/spf13/pflag"

	"github.com/lubdub-go/lubdub/internal/app/cli"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/config/roster"
	"github.com/lubdub-go/lubdub/internal/config/storeenv"
	"github.com/lubdub-go/lubdub/internal/rules/policy"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

const program = "heartbeat-writer"

const help = `heartbeat-writer proves that agents' processes are alive, with a heartbeat every 30 s.

Usage:
  heartbeat-writer [flags] [-- COMMAND ARGS...]

It beats only while what it watches is well: COMMAND, a pid or a probe. When a
watched process exits, its tasks are released at once. With a COMMAND it acts as
its init process, logs to stderr, and exits with its status.

Agents report their turns and claim tasks through its socket, with no password.
A COMMAND gets a private one, in LUBDUB_SOCKET, and none of lubdub's secrets.

The store is Neo4j if NEO4J_URI or NEO4J_PASSWORD is set, else the monitor at LUBDUB_URL, else a local file.

Examples:
  heartbeat-writer --agents writer --restart-hung -- ./my-agent
  heartbeat-writer --probe http://127.0.0.1:18789/healthz --probe-text '"ok"'
  NEO4J_URI=bolt://db:7687 NEO4J_PASSWORD_FILE=/run/secrets/neo4j heartbeat-writer --once

Flags:
`

type config struct {
	command, passEnv, budget []string
	probe                    heartbeat.Probe

	db storeenv.Choice

	logFormat, release, listen, socket  string
	probeURL, probeText                 string
	watchPID                            int
	once, monitor, restartHung, proxied bool

	// mayEnd means that nobody needs to hear of a command that ends well, and that the caller tells how it ended.
	mayEnd bool

	// The agents are a gateway's, else those listed, else the default ones.
	gateway        *roster.Live
	openClawConfig string
	listed         []string

	// answer is what to print instead of running, for --help and --version.
	answer string
}

func parse(args []string) (c config, err error) {
	flags := pflag.NewFlagSet(program, pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.SortFlags = false
	defaults := strings.Join(policy.DefaultAgents(), ",")
	rosterFlags := cli.RosterFlags(flags, "comma-separated `names` (or LUBDUB_AGENTS; default "+defaults+")")
	flags.IntVar(&c.watchPID, "watch-pid", 0, "beat while the process with this `pid` lives, and report its exit")
	flags.StringVar(&c.probeURL, "probe", "", "beat only while this `url` answers: http(s)://... or tcp://HOST:PORT")
	flags.StringVar(&c.probeText, "probe-text", "", "`text` that the HTTP probe's reply has to contain")
	flags.BoolVar(&c.proxied, "proxy", false, "see COMMAND's turns by passing its model calls on, with no change to its code")
	flags.BoolVar(&c.restartHung, "restart-hung", false, "restart COMMAND when it hangs and nothing in it advances")
	flags.BoolVar(&c.once, "once", false, "beat once; exit 0 if that was stored, else 1")
	flags.BoolVar(&c.monitor, "monitor", false, "run the monitor here too, with LUBDUB_WEBHOOK and LUBDUB_PING")
	flags.StringVar(&c.release, "release", "", "`version` label for deploy gates (or LUBDUB_RELEASE)")
	flags.StringVar(&c.listen, "listen", "", "serve /healthz and /readyz on this `address`; PORT or :PORT is on loopback")
	flags.StringVar(&c.socket, "socket", "", "serve the agents on a Unix socket at this `path` (or LUBDUB_SOCKET)")
	cli.BudgetVar(flags, &c.budget)
	cli.PassEnvVar(flags, &c.passEnv, "COMMAND")
	cli.StoreVars(flags, &c.db)
	cli.LogFormatVar(flags, &c.logFormat)
	showVersion := flags.Bool("version", false, "print the version")
	showHelp := flags.BoolP("help", "h", false, "print this help")

	usage := func(format string, args ...any) (config, error) { return c, cli.Usagef(program, format, args...) }
	if err := flags.Parse(args); err != nil {
		return usage("%v", err)
	}
	cli.AllowEmpty(flags, "release")
	if err := cli.RefuseEmpty(program, flags); err != nil {
		return c, err
	}
	c.command = flags.Args()
	switch watching := flags.Changed("watch-pid"); {
	case *showHelp:
		return config{answer: help + flags.FlagUsages()}, nil
	case *showVersion:
		return config{answer: program + " " + cli.Version() + "\n"}, nil
	case len(c.command) > 0 && flags.ArgsLenAtDash() != 0:
		return usage("unexpected argument %.64q; a command goes after --", c.command[0])
	case len(c.command) == 0 && flags.ArgsLenAtDash() == 0:
		return usage("there is no command after --")
	case watching && c.watchPID <= 0:
		return usage("--watch-pid needs a process id")
	case watching && len(c.command) > 0:
		return usage("--watch-pid and a command both name the process to watch; use one")
	case c.restartHung && len(c.command) == 0:
		return usage("--restart-hung needs a command, after --")
	case c.proxied && len(c.command) == 0:
		return usage("--proxy needs a command, after --")
	case c.once && (len(c.command) > 0 || c.monitor || c.listen != "" || c.socket != ""):
		return usage("--once cannot be combined with a command, --monitor, --listen or --socket")
	case c.probeText != "" && !strings.HasPrefix(strings.ToLower(c.probeURL), "http"):
		return usage("--probe-text needs an HTTP --probe")
	case flags.Changed("probe"):
		if c.probe = newProbe(c.probeURL, c.probeText); c.probe == nil {
			return usage("--probe needs an http://, https:// or tcp://HOST:PORT address")
		}
	}

	err = c.readRoster(rosterFlags)
	c.release = cmp.Or(c.release, cli.Getenv("LUBDUB_RELEASE"))
	return c, cmp.Or(err, cli.CheckPassEnv(c.passEnv), limits.OptionalName("release", c.release))
}

func newProbe(target, text string) heartbeat.Probe {
	switch parsed, err := url.Parse(target); {
	case err != nil || parsed.Hostname() == "":
	case parsed.Scheme == "http" || parsed.Scheme == "https":
		return heartbeat.HTTPProbe(target, text)
	case parsed.Scheme == "tcp" && parsed.Port() != "":
		return heartbeat.TCPProbe(parsed.Host)
	}
	return nil
}

// probeLabel names the probe without the parts of a URL that can hold a secret.
func (c config) probeLabel() string {
	parsed, err := url.Parse(c.probeURL)
	if err != nil {
		return ""
	}
	return parsed.Scheme + "://" + parsed.Host
}
