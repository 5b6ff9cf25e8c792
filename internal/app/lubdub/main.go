// Package lubdub is the lubdub program.
package lubdub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lubdub-go/lubdub/internal/agentapi"
	"github.com/lubdub-go/lubdub/internal/app/cli"
	"github.com/lubdub-go/lubdub/internal/app/cli/render"
	"github.com/lubdub-go/lubdub/internal/app/lubdub/demo"
	"github.com/lubdub-go/lubdub/internal/config/storeenv"
	"github.com/lubdub-go/lubdub/internal/proc"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

const program = "lubdub"

// Main runs the program and returns its exit status.
func Main(args []string, stdin, stdout, stderr *os.File) int {
	if status, ok := demo.RunPart(args, stdin, stdout, stderr); ok {
		return status
	}
	ctx, stop := cli.UntilStopped()
	defer stop()
	a := &app{stdin: stdin, stdout: stdout, stderr: cli.NewLogStream(stderr)}
	a.streams = proc.ChildOptions{Stdin: stdin, Stdout: stdout, Stderr: stderr}
	defer func() {
		a.stderr.Flush()
		a.command.PassOnInterrupt()
	}()
	root := a.root()
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return a.command.Status
	}
	if !a.started && !errors.Is(err, fleet.ErrInvalid) { // cobra refused the command line
		err = cli.Usagef(cmd.CommandPath(), "%s", usageFault(root, err))
	}
	cli.PrintError(a.stderr, program, err)
	return cmp.Or(a.command.Status, exitStatus(err))
}

// usageFault puts suggestions on the line of cobra's refusal: the nouns that have such a verb, or else cobra's own.
func usageFault(root *cobra.Command, err error) string {
	fault, similar, _ := strings.Cut(err.Error(), "\n\nDid you mean this?")
	var meant []string
	for _, noun := range root.Commands() {
		for _, verb := range noun.Commands() {
			if fault == fmt.Sprintf("unknown command %q for %q", verb.Name(), program) {
				meant = append(meant, noun.Name()+" "+verb.Name())
			}
		}
	}
	if len(meant) == 0 {
		meant = strings.Fields(similar)
	}
	if len(meant) == 0 {
		return fault
	}
	return fault + "; did you mean " + strings.Join(meant, " or ") + "?"
}

func exitStatus(err error) int {
	switch {
	case errors.Is(err, fleet.ErrInvalid):
		return 2
	case errors.Is(err, fleet.ErrNoTask):
		return 3
	case errors.Is(err, fleet.ErrClaimLost):
		return 4
	default:
		return 1
	}
}

// app is one run of the program.
type app struct {
	stdin  io.Reader
	stdout io.Writer
	stderr *cli.LogStream
	// A verb that hands its streams to a command also ends as that did.
	streams proc.ChildOptions
	command proc.Exit

	store     storeenv.Choice
	logFormat string
	json      bool

	// A verb has these once it has started.
	started  bool
	log      *slog.Logger
	db       *fleet.DB
	operator *failover.Operator
	agents   agentapi.API // in an agentVerb
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use: program, Version: cli.Version(), SilenceUsage: true, SilenceErrors: true,
		Long: `lubdub watches a fleet of long-running agents, and gets their work finished when they fail.

The store is Neo4j if NEO4J_URI or NEO4J_PASSWORD is set, else the monitor at LUBDUB_URL, else a local file.
Exit status: 0 done, 1 failed, 2 bad usage or input, 3 nothing to claim, 4 claim lost.`,
		Example: examples("lubdub watch coder -- python agent.py", "lubdub demo", "lubdub monitor --listen 127.0.0.1:8000",
			`lubdub task add "Summarise the logs" --to writer`, "lubdub work writer -- ./summarise.sh"),
	}
	root.SetVersionTemplate("{{.Name}} {{.Version}}\n")
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	flags := root.PersistentFlags()
	cli.StoreVars(flags, &a.store)
	cli.LogFormatVar(flags, &a.logFormat)
	flags.BoolVar(&a.json, "json", false, "print JSON")

	section := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	section("Set up and run", a.watch(), a.demo(), a.apply(), a.policy(), a.monitor(), a.work(), a.doctor(), a.migrate(),
		a.alert(), a.backup(), a.restore())
	section("Look", a.status(), a.events(), a.stats(), a.spend())
	section("Give work", a.task(), a.delegate())
	section("Act as an agent", a.claim(), a.progress(), a.complete(), a.fail(), a.beat(), a.inbox(), a.run(), a.hook())
	section("Operate", a.agent(), a.turn(), a.role(), a.cooldown(), a.hold(), a.mute())
	return root
}

func examples(lines ...string) string { return "  " + strings.Join(lines, "\n  ") }

// action is the body of a verb.
type action func(ctx context.Context, args []string) error

// verb returns a command that has the store open while it acts. Its arguments
// are those that use names: NAME is required, and [NAME] is not.
func (a *app) verb(use, short, example string, act action) *cobra.Command {
	return a.bareVerb(use, short, example, func(ctx context.Context, args []string) error {
		if err := a.openStore(); err != nil {
			return err
		}
		defer a.closeStore()
		return act(ctx, args)
	})
}

func (a *app) openStore() (err error) {
	if a.db != nil {
		return nil
	}
	a.db, err = storeenv.Open(a.store)
	if err == nil {
		a.operator = failover.NewOperator(a.db)
	}
	return err
}

func (a *app) closeStore() {
	if a.db != nil {
		_ = a.db.Close()
	}
}

func (a *app) bareVerb(use, short, example string, act action) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short, Example: example, Args: argsOf(use),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			a.started = true
			if err := cli.RefuseEmpty(cmd.CommandPath(), cmd.Flags()); err != nil {
				return err
			}
			if a.log, err = cli.NewLogger(a.stderr, a.logFormat); err != nil {
				return err
			}
			return act(cmd.Context(), args)
		},
	}
}

func argsOf(use string) cobra.PositionalArgs {
	names := strings.Fields(use)[1:]
	return func(_ *cobra.Command, args []string) error {
		switch {
		case len(args) > len(names):
			return fmt.Errorf("unexpected argument %.64q; put quotes around text with spaces", args[len(names)])
		case len(args) < len(names) && !strings.HasPrefix(names[len(args)], "["):
			return fmt.Errorf("%s is missing", names[len(args)])
		case slices.ContainsFunc(args, cli.IsBlank):
			return fmt.Errorf("%s is empty", strings.Trim(names[slices.IndexFunc(args, cli.IsBlank)], "[]"))
		}
		return nil
	}
}

// noun returns a command that only groups verbs.
func noun(name, short string, verbs ...*cobra.Command) *cobra.Command {
	var names, shown []string
	for _, verb := range verbs {
		first, _, _ := strings.Cut(verb.Example, "\n")
		names, shown = append(names, verb.Name()), append(shown, first)
	}
	command := &cobra.Command{
		Use: name, Short: short, Example: strings.Join(shown, "\n"),
		RunE: func(*cobra.Command, []string) error {
			return fmt.Errorf("expected one of: %s", strings.Join(names, ", "))
		},
	}
	command.AddCommand(verbs...)
	return command
}

func require(command *cobra.Command, flag string) {
	_ = command.MarkFlagRequired(flag) // it fails only for a flag that does not exist
}

// print writes value as JSON under --json, and otherwise text.
func (a *app) print(value any, text string) error {
	a.stderr.Flush() // so that warnings come first
	if a.json {
		return cli.PrintJSON(a.stdout, value)
	}
	_, err := io.WriteString(a.stdout, text)
	return err
}

// say is print for one line of text.
func (a *app) say(value any, format string, args ...any) error {
	return a.print(value, render.Linef(format, args...))
}

// warn tells a person something that does not change the result.
func (a *app) warn(format string, args ...any) {
	_, _ = io.WriteString(a.stderr, render.Linef(program+": warning: "+format, args...))
}

type object = map[string]any
