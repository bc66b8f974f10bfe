# A fine-tuning job that the node's jetgov governs. Put in your own image and command. The lines
# with a comment are all that jetgov needs, and the job runs as usual on a node without it.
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
        # 5384 may use jetgov's socket. On a Jetson, the video group, 44, may use the GPU.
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
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            # Read-only is enough for the socket, and keeps the job from changing the hook.
            - {name: jetgov, mountPath: /run/jetgov, readOnly: true}
      volumes:
        - name: jetgov
          hostPath: {path: /run/jetgov, type: DirectoryOrCreate}
