# For Loki's ruler. It expects the monitor's log, written with --log-format json,
# under the label job="lubdub". The monitor repeats the line every 45 s while
# the fleet is degraded, so two minutes without one mean that it is over.
groups:
  - name: lubdub-logs
    rules:
      - alert: LubdubDegradationLogged
        expr: |
          max by (job) (max_over_time(
            {job="lubdub"} |= "multi-agent degradation detected"
              | json log_level="level", degraded="degraded_count"
              | log_level="WARN"
              | unwrap degraded | __error__="" [2m]
          )) > 0
        labels: {severity: critical}
        annotations:
          summary: "Agents that are cooling down and take no work: {{ $value }}."
          description: Run `lubdub cooldown list`, or read cooldown_reasons in the log line.
