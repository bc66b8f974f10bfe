# Desktop and server cards are reached through NVIDIA's library, so none of /sys is mounted.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: jetgov
spec:
  template:
    spec:
      # NVIDIA's runtime adds the library and the device files. It can't start a container on a
      # node without the driver, so the nodes are chosen by a label.
      runtimeClassName: nvidia
      nodeSelector:
        jetgov/gpu: nvml
      containers:
        - name: jetgovd
          env:
            # The pod sees every card without requesting one, so all stay free for the jobs.
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            # This is NVML alone, without CUDA.
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: utility}
            # Under another root, jetgov loads the library only from these folders.
            - name: LD_LIBRARY_PATH
              value: /usr/lib/x86_64-linux-gnu:/usr/lib/aarch64-linux-gnu:/usr/lib64:/usr/lib
          securityContext:
            capabilities:
              # The driver lets no one without it set a clock or a power limit.
              add: [SYS_ADMIN]
