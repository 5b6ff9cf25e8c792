package lubdub

import (
	"github.com/lubdub-go/lubdub/internal/app/cli"
)

// commandEnv returns the environment for a user's command, which has only those of lubdub's secrets that pass names.
func (a *app) commandEnv(pass []string) ([]string, error) {
	if err := cli.CheckPassEnv(pass); err != nil {
		return nil, err
	}
	return cli.CommandEnv(a.store, pass, a.log), nil
}
