apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: jetgov
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: jetgov
  template:
    metadata:
      labels:
        app.kubernetes.io/name: jetgov
      annotations:
        kubectl.kubernetes.io/default-container: jetgovd
        prometheus.io/scrape: "true"
        prometheus.io/port: "9100"
    spec:
      # jetgovd knows a job by its process id, which for another pod's process would read as 0.
      hostPID: true
      # It never talks to Kubernetes.
      automountServiceAccountToken: false
      enableServiceLinks: false
      # A node that is short of memory should not lose its limits on heat and power first.
      priorityClassName: system-node-critical
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - key: nvidia.com/gpu
          operator: Exists
      terminationGracePeriodSeconds: 10
      securityContext:
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: jetgovd
          image: localhost/jetgov:0.2.0
          command: [jetgovd]
          args: [--watch-config, --metrics=/metrics/jetgov.prom]
          env:
            - {name: JETGOV_ROOT, value: /host}
          securityContext:
            # The node's files below are root's. Their owner needs no capability to write them.
            runAsUser: 0
            # The socket is open to this group, which a job's pod joins.
            runAsGroup: 5384
            capabilities:
              drop: [ALL]
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
          # This asks whether the service answers. A node without a GPU is ready too, or it would
          # hold up every rollout.
          readinessProbe:
            exec:
              command: [jetgov, status, --ping]
            periodSeconds: 30
            timeoutSeconds: 10
          # A service that hangs would hold its clock for ever.
          livenessProbe:
            exec:
              command: [jetgov, status, --ping]
            periodSeconds: 30
            timeoutSeconds: 10
          # There is no limit on the CPU, since a throttled service would be late to lower a clock.
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 128Mi}
          volumeMounts:
            # The whole folder is mounted, since a subPath would never show a change.
            - {name: config, mountPath: /host/etc/jetgov, readOnly: true}
            - {name: run, mountPath: /host/run/jetgov}
            - {name: state, mountPath: /host/var/lib/jetgov}
            - {name: hostname, mountPath: /host/etc/hostname, readOnly: true}
            - {name: metrics, mountPath: /metrics}
        # The service that runs as root opens no port. This container serves its metrics file.
        - name: metrics
          image: prom/node-exporter:v1.9.1
          args:
            - --collector.disable-defaults
            - --collector.textfile
            - --collector.textfile.directory=/metrics
            - --web.disable-exporter-metrics
          ports:
            - {name: metrics, containerPort: 9100}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65534
            runAsGroup: 65534
            capabilities:
              drop: [ALL]
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
          resources:
            requests: {cpu: 5m, memory: 16Mi}
            limits: {memory: 64Mi}
          volumeMounts:
            - {name: metrics, mountPath: /metrics, readOnly: true}
      volumes:
        - name: config
          configMap: {name: jetgov}
        # This has the socket and the hook for other pods. It also has the journal, from which the
        # next pod puts back the limits that a killed one left.
        - name: run
          hostPath: {path: /run/jetgov, type: DirectoryOrCreate}
        # The history and what was learnt outlive the pod.
        - name: state
          hostPath: {path: /var/lib/jetgov, type: DirectoryOrCreate}
        # The history names its node.
        - name: hostname
          hostPath: {path: /etc/hostname, type: FileOrCreate}
        - name: metrics
          emptyDir: {medium: Memory, sizeLimit: 4Mi}
