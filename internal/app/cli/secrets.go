package cli

import (
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/secret"
	"github.com/lubdub-go/lubdub/internal/config/storeenv"
)

// PassEnvVar defines --pass-env. who names the command that gets the secret.
func PassEnvVar(flags *pflag.FlagSet, into *[]string, who string) {
	flags.StringSliceVar(into, "pass-env", nil, "give "+who+" the secret of lubdub's in the variable of this `name`; repeatable")
}

// CheckPassEnv refuses a value in place of a name.
func CheckPassEnv(pass []string) error {
	if slices.ContainsFunc(pass, func(name string) bool { return strings.Contains(name, "=") }) {
		return errs.Invalidf("--pass-env takes a variable's name, with no value").WithHint("Set the value in the environment.")
	}
	return nil
}

// CommandEnv returns the environment for a user's command. It leads to the same store, and has only those of lubdub's
// secrets that pass names. It also conceals this process's own.
func CommandEnv(store storeenv.Choice, pass []string, log *slog.Logger) []string {
	for _, name := range pass {
		withheld := name == os.Getenv("LUBDUB_WITHHELD") || name == "LUBDUB_TOKEN" && os.Getenv("LUBDUB_WITHHELD_FOR_URL") != ""
		if os.Getenv(name) == "" && withheld {
			log.Warn("--pass-env cannot pass "+name+", which this process was not given either",
				"next", "Add the same flag to the sidecar above it.")
		}
		if !slices.Contains(secret.Own(), name) {
			log.Warn(fmt.Sprintf("--pass-env %.64q changes nothing: only %s are withheld",
				name, strings.Join(secret.Own(), ", ")))
		}
	}
	env := append(os.Environ(), store.Env()...)
	if names := secret.Withheld(env, pass); len(names) > 0 {
		log.Info("the command does not get "+strings.Join(names, ", "), "next", "If it needs one, add --pass-env and its name.")
	}
	Conceal(log)
	return secret.Withhold(env, pass)
}

// Conceal is for a program that runs users' commands. Where the system refuses, the program goes on with a warning.
func Conceal(log *slog.Logger) {
	if err := secret.Conceal(); err != nil {
		log.Warn("commands may be able to read this process's secrets in /proc",
			"error", err, "next", "Run them as another user.")
	}
}
