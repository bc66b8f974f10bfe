# Add these to the config of a Prometheus that runs in the cluster and may list pods.
rule_files:
  - alerts.yml
scrape_configs:
  - job_name: jetgov
    kubernetes_sd_configs:
      - role: pod
        namespaces:
          names: [jetgov, jetgov-nvml]
    relabel_configs:
      - source_labels: [__meta_kubernetes_pod_container_port_name]
        regex: metrics
        action: keep
      # A node keeps its series when its pod is replaced.
      - source_labels: [__meta_kubernetes_pod_node_name]
        target_label: instance
