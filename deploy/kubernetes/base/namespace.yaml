apiVersion: v1
kind: Namespace
metadata:
  name: jetgov
  labels:
    # The stricter levels forbid hostPath and hostPID. No container here is privileged.
    pod-security.kubernetes.io/enforce: privileged
