groups:
  - name: jetgov
    rules:
      # A killed service leaves its last file. That is renewed only under a job or a limit, so only then
      # is an old one a fault.
      - alert: JetgovDown
        expr: |
          up{job="jetgov"} == 0
          or jetgov_up == 0
          or (jetgov_jobs > 0 or jetgov_limits_in_force)
            and on (instance) time() - node_textfile_mtime_seconds{file=~".*jetgov.prom"} > 120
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
      # A budget that holds is passed in under 1% of the time. A node that never had a GPU names no board.
      - alert: JetgovLimitNotKept
        expr: |
          jetgov_limits_in_force == 0 and on (instance) jetgov_info{board!=""}
          or rate(jetgov_power_budget_exceeded_seconds_total[10m]) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: jetgov can't keep a limit on {{ $labels.instance }}. `jetgov status` there says why.
