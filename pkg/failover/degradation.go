package failover

import (
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/rules/health"
)

// degradationLog writes the line that log-based alerts match, on each change and then at intervals.
type degradationLog struct {
	said string
	at   time.Time
}

func (l *degradationLog) note(log *slog.Logger, d health.Degradation, now time.Time) {
	const repeatEvery = 45 * time.Second
	if !d.Alert {
		*l = degradationLog{}
		return
	}
	var names, cooled []string
	for _, m := range d.Members {
		names = append(names, m.Agent.Name)
		var models []string
		for _, cooldown := range m.Agent.Cooling(now) {
			if cooldown.Model != "" {
				models = append(models, cooldown.Model)
			}
		}
		if len(models) > 0 {
			cooled = append(cooled, fmt.Sprintf("%s:[%s]", m.Agent.Name, strings.Join(models, ",")))
		}
	}
	models, reasons := strings.Join(cooled, "; "), d.Reasons()
	if l.said == models+reasons && now.Sub(l.at) < repeatEvery {
		return
	}
	*l = degradationLog{models + reasons, now}
	log.Warn("multi-agent degradation detected",
		"degraded_count", len(names), "degraded_agents", names, "cooled_models", models, "cooldown_reasons", reasons)
}
