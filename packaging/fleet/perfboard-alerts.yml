groups:
  - name: perfboard
    interval: 15s
    rules:
      - alert: PerfboardBoardDown
        expr: perfboard_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.board }} does not answer. The collector's log says why."

      - alert: PerfboardCollectorDown
        expr: up{job="perfboard"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The collector at {{ $labels.instance }} is down, so its boards are not watched."

      - alert: PerfboardBoardHot
        expr: perfboard_temperature_celsius > 85
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.sensor }} of {{ $labels.board }} is at {{ $value }} °C."

      - alert: PerfboardMemoryLow
        expr: perfboard_memory_usage_ratio > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.board }} uses {{ $value | humanizePercentage }} of its memory."

      - alert: PerfboardWatchFailed
        expr: perfboard_watch_state{state="failed"} == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The flight recorder of {{ $labels.board }} has failed: see `perfboard status`."

      - alert: PerfboardGlitch
        expr: increase(perfboard_snapshots_total{rule!="snapshot"}[10m]) > 0
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.rule }} has fired on {{ $labels.board }}."

      - alert: PerfboardSnapshotsNotCollected
        expr: increase(perfboard_snapshot_fetches_total{outcome!="collected"}[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A snapshot of {{ $labels.board }} was not collected: see the collector's log."

      - alert: PerfboardProfilesLost
        expr: increase(perfboard_profiles_total{outcome=~"dropped|failed"}[30m]) > 2
        labels: {severity: warning}
        annotations:
          summary: "Profiles of {{ $labels.board }} do not reach Pyroscope: see the collector's log."
