package work

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/base/secret"
	"github.com/lubdub-go/lubdub/internal/proc"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// ParseCheck reads NAME=COMMAND as a custom check that the shell runs. Status
// 0 is ok, 1 a warning and 2 critical; any other means that the check is broken.
func ParseCheck(text string, env []string) (failover.CustomCheck, error) {
	name, command, _ := strings.Cut(text, "=")
	if strings.TrimSpace(command) == "" {
		return failover.CustomCheck{}, errs.Invalidf("a check has to be NAME=COMMAND")
	}
	return failover.CustomCheck{Name: strings.TrimSpace(name), Run: func(ctx context.Context) (fleet.Severity, string, error) {
		out := newOutput(os.Environ(), io.Discard)
		cmd := proc.Command(ctx, []string{"sh", "-c", command})
		cmd.Env, cmd.Stdout, cmd.Stderr = env, out.stdout, out.stderr
		err := cmd.Run()
		out.close()
		const shown = 4 << 10
		said := secret.Mask(string(out.result.kept)) + "\n" + out.stderrEnd.last(keptOfStderr)
		said = limits.Cut(strings.TrimSpace(said), shown)
		if status := proc.StatusOf(err); status >= 0 && status <= 2 {
			return []fleet.Severity{fleet.OK, fleet.Warning, fleet.Critical}[status], said, nil
		}
		return "", "", fmt.Errorf("%w: %s", err, said)
	}}, nil
}
