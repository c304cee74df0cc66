# Merge this into your Prometheus' configuration, and put perfboard-alerts.yml beside that.

rule_files:
  - perfboard-alerts.yml

scrape_configs:
  - job_name: perfboard
    scrape_interval: 15s
    static_configs:
      # One target for each collector, and none for the boards.
      - targets: ["127.0.0.1:9410"]
