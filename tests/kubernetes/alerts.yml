# Each alert fires for its fault, and stays quiet on a sound node. promtool runs this.
rule_files:
  - ../../deploy/kubernetes/monitoring/alerts.yml
tests:
  - interval: 1m
    input_series:
      - {series: 'jetgov_up{instance="stopped"}', values: 0x20}
      - {series: 'jetgov_up{instance="sound"}', values: 1x20}
      - {series: 'jetgov_jobs{instance="sound"}', values: 1x20}
      - {series: 'jetgov_jobs{instance="hung"}', values: 1x20}
      - {series: 'jetgov_jobs{instance="idle"}', values: 0x20}
      - {series: 'node_textfile_mtime_seconds{instance="sound",file="/metrics/jetgov.prom"}', values: 0+60x20}
      - {series: 'node_textfile_mtime_seconds{instance="hung",file="/metrics/jetgov.prom"}', values: 0x20}
      - {series: 'node_textfile_mtime_seconds{instance="idle",file="/metrics/jetgov.prom"}', values: 0x20}
      - {series: 'up{job="jetgov",instance="unstarted"}', values: 0x20}
      - {series: 'jetgov_limits_in_force{instance="killed"}', values: 1x20}
      - {series: 'node_textfile_mtime_seconds{instance="killed",file="/metrics/jetgov.prom"}', values: 0x20}
      - {series: 'jetgov_limits_in_force{instance="lost"}', values: 0x20}
      - {series: 'jetgov_info{instance="lost",board="2x-a100"}', values: 1x20}
      - {series: 'jetgov_limits_in_force{instance="no-gpu"}', values: 0x20}
      - {series: 'jetgov_info{instance="no-gpu"}', values: 1x20}
      - {series: 'jetgov_config_ok{instance="sound"}', values: 1x20}
      - {series: 'jetgov_config_ok{instance="typo"}', values: 0x20}
      - {series: 'jetgov_power_budget_exceeded_seconds_total{instance="sound"}', values: 0+0.5x20}
      - {series: 'jetgov_power_budget_exceeded_seconds_total{instance="over"}', values: 0+30x20}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="JetgovDown", instance="stopped"}', value: 1}
          - {labels: '{alertname="JetgovDown", instance="hung"}', value: 1}
          - {labels: '{alertname="JetgovConfigRefused", instance="typo"}', value: 1}
          - {labels: '{alertname="JetgovDown", instance="killed"}', value: 1}
          - {labels: '{alertname="JetgovDown", instance="unstarted"}', value: 1}
          - {labels: '{alertname="JetgovLimitNotKept", instance="lost"}', value: 1}
          - {labels: '{alertname="JetgovLimitNotKept", instance="over"}', value: 1}
