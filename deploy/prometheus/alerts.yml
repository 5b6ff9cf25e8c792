# Alerts on the metrics of `lubdub monitor --listen`, scraped as the job "lubdub".
# Every monitor of a fleet reports the same fleet, so rules about the fleet drop
# the instance label: one cause makes one alert. Tell fleets apart by another target label.
groups:
  - name: lubdub-monitor
    rules:
      - alert: LubdubMonitorDown
        expr: max without (instance) (up{job="lubdub"}) == 0 or absent(up{job="lubdub"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No lubdub monitor can be scraped, so the fleet's state is unknown.
          description: Check that `lubdub monitor --listen` runs, and that Prometheus has its token.

      - alert: LubdubStoreDown
        expr: max without (instance) (lubdub_store_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No monitor can read the store, so the fleet's state is unknown.
          description: Run `lubdub doctor`.

      - alert: LubdubPassesStopped
        expr: max without (instance) (lubdub_monitor_running) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No monitor is making passes, so no task is released and no role moves.
          description: Read the monitor's log.

      - alert: LubdubPassesFailing
        expr: >-
          sum without (result) (rate(lubdub_monitor_passes_total{result="error"}[5m]))
          / sum without (result) (rate(lubdub_monitor_passes_total[5m])) > 0.5
          and ignoring (instance) max without (instance) (lubdub_store_up) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Most passes of the monitor {{ $labels.instance }} fail.
          description: Read its log.

      - alert: LubdubWebhookFailing
        expr: >-
          increase(lubdub_webhook_deliveries_total{result="error"}[10m]) > 0
          unless ignoring (result) increase(lubdub_webhook_deliveries_total{result="ok"}[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The monitor {{ $labels.instance }} cannot deliver its webhooks.
          description: Read its log. Events are kept, and sent when the receiver is back.

  - name: lubdub-fleet
    rules:
      - alert: LubdubNoAgents
        expr: max without (instance) (lubdub_fleet_status) == 3
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The monitor's store has no agents.
          description: Check that the monitor and the agents use the same store.

      # This follows the problem, not the state, so that a planned exit pages nobody.
      - alert: LubdubAgentsDead
        expr: max without (instance, code, severity) (lubdub_problems{code="AGENT_DEAD"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Dead agents: {{ $value }}."
          description: Run `lubdub status`.

      - alert: LubdubAgentsStuck
        expr: max without (instance, state) (lubdub_agents{state="stuck"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Agents that have work and show no activity: {{ $value }}."
          description: Run `lubdub status`.

      - alert: LubdubFleetDegraded
        expr: max without (instance) (lubdub_agents_degraded and lubdub_agents_degraded_alert == 1)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Agents that are cooling down and take no work: {{ $value }}."
          description: Run `lubdub cooldown list`.

      # Every other problem, with the severity that the monitor gave it. That includes
      # a fleet that is wholly degraded but too small for the rule above.
      - alert: LubdubProblem
        expr: >-
          max without (instance) (
            lubdub_problems{severity=~"warning|critical", code!~"AGENT_DEAD|AGENT_STUCK|FLEET_DEGRADED"}
            or lubdub_problems{severity=~"warning|critical", code="FLEET_DEGRADED"}
              unless ignoring (code, severity) lubdub_agents_degraded_alert == 1
          ) > 0
        for: 1m
        annotations:
          summary: "Open {{ $labels.code }} problems: {{ $value }}."
          description: Run `lubdub status`.
