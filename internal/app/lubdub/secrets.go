package lubdub

import (
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/lubdub-go/lubdub/internal/app/cli"
	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/secret"
)

func passEnvVar(flags *pflag.FlagSet, into *[]string, who string) {
	flags.StringSliceVar(into, "pass-env", nil, "give "+who+" the secret of lubdub's in the variable of this `name`; repeatable")
}

// commandEnv returns the environment for a user's command, which has only those of lubdub's secrets that pass names.
func (a *app) commandEnv(pass []string) ([]string, error) {
	for _, name := range pass {
		if strings.Contains(name, "=") {
			return nil, errs.Invalidf("--pass-env takes a variable's name, with no value").
				WithHint("Set the value in the environment.")
		}
		if !slices.Contains(secret.Own(), name) {
			a.warn("--pass-env %.64q changes nothing: only %s are withheld", name, strings.Join(secret.Own(), ", "))
		}
	}
	cli.Conceal(a.log)
	return secret.Withhold(cli.ChildEnv(a.store), pass), nil
}
