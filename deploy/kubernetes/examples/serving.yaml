# A model server with jetgov's proxy as its sidecar. Put in your own image with its model, and your
# command, targets and choice of node.
# Clients reach the proxy, which passes their requests on whether or not the node's jetgov is up.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: chat
spec:
  selector:
    matchLabels: {app: chat}
  template:
    metadata:
      labels: {app: chat}
    spec:
      runtimeClassName: nvidia
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        # 5384 may use jetgov's socket. A Jetson's GPU needs the node's video and render groups too;
        # `getent group video render` there gives their ids.
        supplementalGroups: [5384, 44]
        seccompProfile: {type: RuntimeDefault}
      # A sidecar of this kind is stopped after the server, so it cuts no reply short. It takes
      # Kubernetes 1.29.
      initContainers:
        - name: jetgov-proxy
          restartPolicy: Always
          image: localhost/jetgov:0.2.0
          args:
            - proxy
            - --name=chat
            - --listen=0.0.0.0:8080
            - --to=http://127.0.0.1:8081
            - --first-token=1s
            - --tokens-per-second=20
          ports:
            - {name: http, containerPort: 8080}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
          volumeMounts:
            - {name: jetgov, mountPath: /run/jetgov, readOnly: true}
      containers:
        - name: server
          image: my-server-image:1
          # Where NVIDIA's device plugin hands out the GPUs, ask for one:
          # resources: {limits: {nvidia.com/gpu: 1}}
          command: [llama-server, --model, /models/chat.gguf, --port, "8081"]
          # The check goes through the proxy, so it covers both. The proxy does not count it as work.
          readinessProbe:
            httpGet: {path: /health, port: 8080}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
      volumes:
        - name: jetgov
          hostPath: {path: /run/jetgov, type: DirectoryOrCreate}
---
apiVersion: v1
kind: Service
metadata:
  name: chat
spec:
  selector: {app: chat}
  ports:
    - {name: http, port: 80, targetPort: 8080}
