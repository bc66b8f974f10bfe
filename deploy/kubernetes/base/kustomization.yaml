# What both overlays share. Apply ../jetson or ../nvml, and not this.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: jetgov
resources:
  - namespace.yaml
  - daemonset.yaml
