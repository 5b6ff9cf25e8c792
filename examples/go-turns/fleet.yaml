# Seconds in place of minutes, so that there is something to see at once.
policy:
  beat_interval: 1s
  functional_threshold: 3s
  model_expect: 1s
  stuck_warn: 5s
  stuck_dead: 7s
agents:
  helper: {}
