rule_files:
  - ../../packaging/fleet/perfboard-alerts.yml

tests:
  - interval: 1m
    input_series:
      - {series: 'perfboard_up{board="down"}', values: "0x10"}
      - {series: 'perfboard_up{board="rebooted"}', values: "1x9 0"}
      - {series: 'up{job="perfboard", instance="lab:9410"}', values: "0x10"}
      - {series: 'up{job="node", instance="lab:9100"}', values: "0x10"}
      - {series: 'perfboard_temperature_celsius{board="hot", sensor="soc"}', values: "91x10"}
      - {series: 'perfboard_temperature_celsius{board="cool", sensor="soc"}', values: "60x10"}
      - {series: 'perfboard_memory_usage_ratio{board="full"}', values: "0.95x10"}
      - {series: 'perfboard_memory_usage_ratio{board="peak"}', values: "0.2x8 0.95 0.95"}
      - {series: 'perfboard_watch_state{board="a", state="failed"}', values: "1x10"}
      - {series: 'perfboard_watch_state{board="b", state="failed"}', values: "0x10"}
      - {series: 'perfboard_snapshots_total{board="a", rule="cpu>90"}', values: "0x8 1 1"}
      - {series: 'perfboard_snapshots_total{board="a", rule="snapshot"}', values: "0+1x10"}
      - {series: 'perfboard_snapshots_total{board="b", rule="cpu>90"}', values: "4x10"}
      - {series: 'perfboard_snapshot_fetches_total{board="a", outcome="lost"}', values: "0x9 1"}
      - {series: 'perfboard_snapshot_fetches_total{board="b", outcome="collected"}', values: "0+1x10"}
      - {series: 'perfboard_profiles_total{board="a", outcome="dropped"}', values: "0+1x10"}
      - {series: 'perfboard_profiles_total{board="b", outcome="gave_way"}', values: "0+1x10"}
    promql_expr_test:
      - expr: count by (alertname, board, instance) (ALERTS{alertstate="firing"})
        eval_time: 10m30s
        exp_samples:
          - {labels: '{alertname="PerfboardBoardDown", board="down"}', value: 1}
          - {labels: '{alertname="PerfboardCollectorDown", instance="lab:9410"}', value: 1}
          - {labels: '{alertname="PerfboardBoardHot", board="hot"}', value: 1}
          - {labels: '{alertname="PerfboardMemoryLow", board="full"}', value: 1}
          - {labels: '{alertname="PerfboardWatchFailed", board="a"}', value: 1}
          - {labels: '{alertname="PerfboardGlitch", board="a"}', value: 1}
          - {labels: '{alertname="PerfboardSnapshotsNotCollected", board="a"}', value: 1}
          - {labels: '{alertname="PerfboardProfilesLost", board="a"}', value: 1}
    alert_rule_test:
      - eval_time: 10m
        alertname: PerfboardMemoryLow
        exp_alerts:
          - exp_labels: {board: full, severity: warning}
            exp_annotations: {summary: "full uses 95% of its memory."}
