# Every agent key, and a policy key of each kind.
policy:
  beat_interval: 10s
  infra_threshold: 45
  max_attempts: 5
  failback: manual
  reset_frozen: auto
  reassign_on_failover: true
agents:
  main:
    standby: []
  Ögedei:
    standby: [main, spare]
    keywords:
      - deploy
      - roll back
    on_demand: true
    timeout_seconds: 1.5
    expect: 3m
    infra_threshold: 1m
    functional_threshold: 2m
    models:
      simple: [Haiku]
      complex: [opus, vendor/sonnet]
    role: "Operations: day, night"
    dependencies: [main]
    produces: [report.md]
    unlocks: []
