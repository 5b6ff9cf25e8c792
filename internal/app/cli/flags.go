package cli

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/config/roster"
	"github.com/lubdub-go/lubdub/internal/config/storeenv"
	"github.com/lubdub-go/lubdub/internal/rules/spend"
)

type durationValue time.Duration

func (d *durationValue) Set(text string) error {
	parsed, err := human.ParseDuration(text)
	*d = durationValue(parsed)
	return err
}

func (d *durationValue) String() string {
	if *d == 0 {
		return "0"
	}
	return human.Duration(time.Duration(*d))
}

func (*durationValue) Type() string { return "duration" }

// DurationVar defines a flag for which a bare number is seconds.
func DurationVar(flags *pflag.FlagSet, into *time.Duration, name string, value time.Duration, usage string) {
	*into = value
	flags.Var((*durationValue)(into), name, usage)
}

type limitsValue []string

func (l *limitsValue) Set(text string) error {
	*l = append(*l, text)
	_, err := spend.ParseLimits(*l)
	return err
}

func (l *limitsValue) String() string { return strings.Join(*l, ",") }
func (*limitsValue) Type() string     { return "limit" }

// BudgetVar defines --budget.
func BudgetVar(flags *pflag.FlagSet, into *[]string) {
	flags.Var((*limitsValue)(into), "budget",
		"a `limit` for each of its agents, such as '$20/day' or '500k tokens/turn', beside the fleet file's; repeatable")
}

// StoreVars defines --db and --url.
func StoreVars(flags *pflag.FlagSet, into *storeenv.Choice) {
	flags.StringVar(&into.File, "db", "", "use the embedded store in this `file`, whatever NEO4J_* says (or LUBDUB_DB)")
	flags.StringVar(&into.URL, "url", "", "use the store of the monitor at this `URL`, with LUBDUB_TOKEN (or LUBDUB_URL)")
}

// LogFormatVar defines --log-format.
func LogFormatVar(flags *pflag.FlagSet, into *string) {
	flags.StringVar(into, "log-format", "", "`text` or json (or LUBDUB_LOG_FORMAT)")
}

// Roster is the flags that name agents.
type Roster struct {
	flags          *pflag.FlagSet
	list, openClaw string
}

// RosterFlags defines --agents and --openclaw-config.
func RosterFlags(flags *pflag.FlagSet, usage string) *Roster {
	r := &Roster{flags: flags}
	flags.StringVar(&r.list, "agents", "", usage)
	flags.StringVar(&r.openClaw, "openclaw-config", "",
		"take the agents from this OpenClaw `file`; \"auto\" looks where OpenClaw does")
	return r
}

// OpenClawConfig returns the value of --openclaw-config, if that alone names the agents.
func (r *Roster) OpenClawConfig() string {
	if r.flags.Changed("agents") {
		return ""
	}
	return r.openClaw
}

// Agents returns the agents that the flags name, else LUBDUB_AGENTS, else nil.
func (r *Roster) Agents() ([]string, error) {
	source, list := "LUBDUB_AGENTS", Getenv("LUBDUB_AGENTS")
	switch listed, configured := r.flags.Changed("agents"), r.flags.Changed("openclaw-config"); {
	case listed && configured:
		return nil, Usagef(r.flags.Name(), "--agents and --openclaw-config both name the agents; use one")
	case configured:
		return roster.OpenClaw(r.openClaw, Getenv)
	case listed:
		source, list = "--agents", r.list
	case list == "":
		return nil, nil
	}
	agents, err := roster.ParseList(list)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", source, err)
	}
	return agents, nil
}
