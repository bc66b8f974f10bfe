# A fine-tuning job that the node's jetgov governs. Put in your own image and command, and your
# choice of node. jetgov needs only the group, the two variables and the mount, and the job runs as
# usual on a node without it.
apiVersion: batch/v1
kind: Job
metadata:
  name: fine-tune
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      runtimeClassName: nvidia
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        # 5384 may use jetgov's socket. A Jetson's GPU needs the node's video and render groups too;
        # `getent group video render` there gives their ids.
        supplementalGroups: [5384, 44]
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: train
          image: my-training-image:1
          command: [python3, train.py]
          env:
            # This loads the hook. Append the image's own PYTHONPATH after a colon.
            - {name: PYTHONPATH, value: /run/jetgov/hook}
            # The history and the metrics show this name, and what is learnt is kept under it.
            - {name: JETGOV_NAME, value: fine-tune}
          # Where NVIDIA's device plugin hands out the GPUs, ask for one:
          # resources: {limits: {nvidia.com/gpu: 1}}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            # Read-only is enough for the socket, and keeps the job from changing the hook.
            - {name: jetgov, mountPath: /run/jetgov, readOnly: true}
      volumes:
        - name: jetgov
          hostPath: {path: /run/jetgov, type: DirectoryOrCreate}
