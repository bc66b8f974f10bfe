apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: jetgov
# Both overlays can run in one cluster, so each has its own names and its own pods.
nameSuffix: -nvml
labels:
  - pairs: {app.kubernetes.io/instance: nvml}
    includeSelectors: true
resources:
  - ../base
patches:
  - path: daemonset.yaml
configMapGenerator:
  - name: jetgov
    files:
      - config.toml
      # To use a tree of your own, put it in this folder, and name it here and in config.toml.
      # - fleet.json
    options:
      # A new name for each change would restart the pods. They watch the config instead.
      disableNameSuffixHash: true
