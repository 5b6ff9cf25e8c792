# The least that Prometheus needs in order to watch a fleet.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: lubdub
    static_configs:
      - targets: ["127.0.0.1:8000"]
    # If the monitor has a token, give Prometheus the read-only one:
    # authorization: {credentials_file: /etc/prometheus/lubdub-token}
