groups:
  - name: jetgov
    rules:
      # With no job the file is not renewed, so an old one is a fault only if it has jobs.
      - alert: JetgovDown
        expr: |
          jetgov_up == 0
          or jetgov_jobs > 0
            and on (instance) time() - node_textfile_mtime_seconds{file=~".*jetgov.prom"} > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: jetgov has stopped on {{ $labels.instance }}, so its limits may be off. Read its log.
      - alert: JetgovConfigRefused
        expr: jetgov_config_ok == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: jetgov refused its config on {{ $labels.instance }}. Its log says what to mend.
      # A budget that holds is passed in under 1% of the time.
      - alert: JetgovOverBudget
        expr: rate(jetgov_power_budget_exceeded_seconds_total[10m]) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} keeps passing its power budget. `jetgov status` there says why."
