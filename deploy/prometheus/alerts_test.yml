# Run with `promtool test rules alerts_test.yml`. Each case lists every alert that
# is firing, so it also shows that the others are quiet.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a healthy fleet
    interval: 1m
    input_series:
      - {series: 'up{job="lubdub", instance="a"}', values: 1x60}
      - {series: 'lubdub_store_up{job="lubdub", instance="a"}', values: 1x60}
      - {series: 'lubdub_monitor_running{job="lubdub", instance="a"}', values: 1x60}
      - {series: 'lubdub_fleet_status{job="lubdub", instance="a"}', values: 0x60}
      - {series: 'lubdub_agents{job="lubdub", instance="a", state="healthy"}', values: 6x60}
      - {series: 'lubdub_agents{job="lubdub", instance="a", state="stuck"}', values: 0x60}
      - {series: 'lubdub_agents_degraded{job="lubdub", instance="a"}', values: 0x60}
      - {series: 'lubdub_agents_degraded_alert{job="lubdub", instance="a"}', values: 0x60}
      - {series: 'lubdub_monitor_passes_total{job="lubdub", instance="a", result="ok"}', values: 0+60x60}
      - {series: 'lubdub_monitor_passes_total{job="lubdub", instance="a", result="error"}', values: 0+1x60}
      - {series: 'lubdub_webhook_deliveries_total{job="lubdub", instance="a", result="ok"}', values: 0x60}
      - {series: 'lubdub_webhook_deliveries_total{job="lubdub", instance="a", result="error"}', values: 0x60}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 30m, exp_samples: []}

  - name: one monitor goes, then the other
    interval: 1m
    input_series:
      - {series: 'up{job="lubdub", instance="a"}', values: 1 0x20}
      - {series: 'up{job="lubdub", instance="b"}', values: 1x5 0x5 1x9}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 7m, exp_samples: []}
      - expr: ALERTS{alertstate="firing"}
        eval_time: 8m
        exp_samples:
          - {labels: 'ALERTS{alertstate="firing", job="lubdub", alertname="LubdubMonitorDown", severity="critical"}', value: 1}
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 12m, exp_samples: []}

  - name: the job is missing
    interval: 1m
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 2m
        exp_samples:
          - {labels: 'ALERTS{alertstate="firing", job="lubdub", alertname="LubdubMonitorDown", severity="critical"}', value: 1}

  - name: the store is away, which is one alert though passes fail too
    interval: 1m
    input_series:
      - {series: 'up{job="lubdub", instance="a"}', values: 1x60}
      - {series: 'lubdub_store_up{job="lubdub", instance="a"}', values: 1 0 1 0x20 1}
      - {series: 'lubdub_monitor_passes_total{job="lubdub", instance="a", result="ok"}', values: 0x30}
      - {series: 'lubdub_monitor_passes_total{job="lubdub", instance="a", result="error"}', values: 0+60x30}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 1m, exp_samples: []}
      - expr: ALERTS{alertstate="firing"}
        eval_time: 20m
        exp_samples:
          - {labels: 'ALERTS{alertstate="firing", job="lubdub", alertname="LubdubStoreDown", severity="critical"}', value: 1}
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 24m, exp_samples: []}

  - name: passes stop
    interval: 1m
    input_series:
      - {series: 'up{job="lubdub", instance="a"}', values: 1x60}
      - {series: 'lubdub_monitor_running{job="lubdub", instance="a"}', values: 1 0 0 1}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 1m, exp_samples: []}
      - expr: ALERTS{alertstate="firing"}
        eval_time: 2m
        exp_samples:
          - {labels: 'ALERTS{alertstate="firing", job="lubdub", alertname="LubdubPassesStopped", severity="critical"}', value: 1}
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 3m, exp_samples: []}

  - name: one of two monitors has lost the store
    interval: 1m
    input_series:
      - {series: 'up{job="lubdub", instance="a"}', values: 1x60}
      - {series: 'lubdub_store_up{job="lubdub", instance="a"}', values: 0x30}
      - {series: 'lubdub_store_up{job="lubdub", instance="b"}', values: 1x30}
      - {series: 'lubdub_monitor_passes_total{job="lubdub", instance="a", result="ok"}', values: 0x30}
      - {series: 'lubdub_monitor_passes_total{job="lubdub", instance="a", result="error"}', values: 0+60x30}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 4m, exp_samples: []}
      - expr: ALERTS{alertstate="firing"}
        eval_time: 10m
        exp_samples:
          - {labels: 'ALERTS{alertstate="firing", job="lubdub", alertname="LubdubPassesFailing", severity="warning", instance="a"}', value: 1}

  - name: a webhook fails until its receiver is back
    interval: 1m
    input_series:
      - {series: 'up{job="lubdub", instance="a"}', values: 1x60}
      - {series: 'lubdub_webhook_deliveries_total{job="lubdub", instance="a", result="error"}', values: 0+1x30}
      - {series: 'lubdub_webhook_deliveries_total{job="lubdub", instance="a", result="ok"}', values: 0x20 1x9}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 10m, exp_samples: []}
      - expr: ALERTS{alertstate="firing"}
        eval_time: 20m
        exp_samples:
          - {labels: 'ALERTS{alertstate="firing", job="lubdub", alertname="LubdubWebhookFailing", severity="warning", instance="a", result="error"}', value: 1}
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 22m, exp_samples: []}

  - name: a store with no agents
    interval: 1m
    input_series:
      - {series: 'up{job="lubdub", instance="a"}', values: 1x60}
      - {series: 'lubdub_fleet_status{job="lubdub", instance="a"}', values: 3x11 0}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 9m, exp_samples: []}
      - expr: ALERTS{alertstate="firing"}
        eval_time: 10m
        exp_samples:
          - {labels: 'ALERTS{alertstate="firing", job="lubdub", alertname="LubdubNoAgents", severity="warning"}', value: 1}
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 12m, exp_samples: []}

  - name: six deaths that two monitors see are one alert
    interval: 1m
    input_series:
      - {series: 'up{job="lubdub", instance="a"}', values: 1x60}
      - {series: 'lubdub_problems{job="lubdub", instance="a", code="AGENT_DEAD", severity="critical"}', values: _ 6 6 stale}
      - {series: 'lubdub_problems{job="lubdub", instance="b", code="AGENT_DEAD", severity="critical"}', values: _ 6 6 stale}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 1m, exp_samples: []}
      - expr: ALERTS{alertstate="firing"}
        eval_time: 2m
        exp_samples:
          - {labels: 'ALERTS{alertstate="firing", job="lubdub", alertname="LubdubAgentsDead", severity="critical"}', value: 1}
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 3m, exp_samples: []}
    alert_rule_test:
      - alertname: LubdubAgentsDead
        eval_time: 2m
        exp_alerts:
          - exp_labels: {job: lubdub, severity: critical}
            exp_annotations: {summary: "Dead agents: 6.", description: Run `lubdub status`.}

  - name: an agent is stuck
    interval: 1m
    input_series:
      - {series: 'up{job="lubdub", instance="a"}', values: 1x60}
      - {series: 'lubdub_agents{job="lubdub", instance="a", state="stuck"}', values: 1x5 0}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 4m, exp_samples: []}
      - expr: ALERTS{alertstate="firing"}
        eval_time: 5m
        exp_samples:
          - {labels: 'ALERTS{alertstate="firing", job="lubdub", alertname="LubdubAgentsStuck", severity="warning"}', value: 1}
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 6m, exp_samples: []}

  - name: degradation grows
    interval: 1m
    input_series:
      - {series: 'up{job="lubdub", instance="a"}', values: 1x60}
      - {series: 'lubdub_agents_degraded{job="lubdub", instance="a"}', values: 1 1 2 2 3 3 0}
      - {series: 'lubdub_agents_degraded_alert{job="lubdub", instance="a"}', values: 0 0 0 0 1 1 0}
      - {series: 'lubdub_problems{job="lubdub", instance="a", code="FLEET_DEGRADED", severity="info"}', values: 1 1 stale}
      - {series: 'lubdub_problems{job="lubdub", instance="a", code="FLEET_DEGRADED", severity="warning"}', values: _ _ 1 1 stale}
      - {series: 'lubdub_problems{job="lubdub", instance="a", code="FLEET_DEGRADED", severity="critical"}', values: _ _ _ _ 1 1 stale}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 1m, exp_samples: []}
      - expr: ALERTS{alertstate="firing"}
        eval_time: 3m
        exp_samples:
          - {labels: 'ALERTS{alertstate="firing", job="lubdub", alertname="LubdubProblem", severity="warning", code="FLEET_DEGRADED"}', value: 1}
      - expr: ALERTS{alertstate="firing"}
        eval_time: 5m
        exp_samples:
          - {labels: 'ALERTS{alertstate="firing", job="lubdub", alertname="LubdubFleetDegraded", severity="critical"}', value: 1}
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 6m, exp_samples: []}

  - name: other problems keep their severities
    interval: 1m
    input_series:
      - {series: 'up{job="lubdub", instance="a"}', values: 1x60}
      - {series: 'lubdub_problems{job="lubdub", instance="a", code="NO_STANDBY", severity="critical"}', values: 1 1 stale}
      - {series: 'lubdub_problems{job="lubdub", instance="a", code="QUEUE_STALLED", severity="warning"}', values: 2 2 stale}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 0m, exp_samples: []}
      - expr: ALERTS{alertstate="firing"}
        eval_time: 1m
        exp_samples:
          - {labels: 'ALERTS{alertstate="firing", job="lubdub", alertname="LubdubProblem", severity="critical", code="NO_STANDBY"}', value: 1}
          - {labels: 'ALERTS{alertstate="firing", job="lubdub", alertname="LubdubProblem", severity="warning", code="QUEUE_STALLED"}', value: 1}
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 2m, exp_samples: []}
