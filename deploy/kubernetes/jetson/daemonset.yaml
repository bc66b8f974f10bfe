# A Jetson needs no capability. It needs these of the node's files, which lie under /host because a
# container's own /sys is read-only, and the default AppArmor profile forbids writes to that path.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: jetgov
spec:
  template:
    spec:
      # The image is of one architecture.
      nodeSelector:
        kubernetes.io/arch: arm64
      # Those nodes are the other overlay's, and one service at a time governs a node.
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: jetgov/gpu, operator: NotIn, values: [nvml]}
      containers:
        - name: jetgovd
          volumeMounts:
            # These name the board and list its devices. The whole of /sys is not mounted, as the
            # cgroups below it would stay writable.
            - {name: sys-firmware, mountPath: /host/sys/firmware, readOnly: true}
            - {name: sys-class, mountPath: /host/sys/class, readOnly: true}
            - {name: sys-bus, mountPath: /host/sys/bus, readOnly: true}
            # This has the sensors, and the limits of the clocks. It can't be narrower: the GPU's path
            # differs from board to board, and may appear late.
            - {name: sys-devices, mountPath: /host/sys/devices}
            # The driver lists the GPU's processes here, which shows work that is not governed.
            - {name: debugfs, mountPath: /host/sys/kernel/debug, readOnly: true}
            # These give the power mode, whose cap jetgov must keep. The file is mounted by itself,
            # since on the node it is a link to an absolute path.
            - {name: modes, mountPath: /host/etc/nvpmodel.conf, readOnly: true}
            - {name: mode, mountPath: /host/var/lib/nvpmodel, readOnly: true}
      volumes:
        - {name: sys-firmware, hostPath: {path: /sys/firmware}}
        - {name: sys-class, hostPath: {path: /sys/class}}
        - {name: sys-bus, hostPath: {path: /sys/bus}}
        - {name: sys-devices, hostPath: {path: /sys/devices}}
        - {name: debugfs, hostPath: {path: /sys/kernel/debug}}
        # A node that is no Jetson lacks these two. It gets them empty, or its pod could not start.
        - {name: modes, hostPath: {path: /etc/nvpmodel.conf, type: FileOrCreate}}
        - {name: mode, hostPath: {path: /var/lib/nvpmodel, type: DirectoryOrCreate}}
