apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
# Only this machine's loopback reaches the guest.
authentication:
  anonymous: {enabled: true}
  webhook: {enabled: false}
authorization: {mode: AlwaysAllow}
# The guest has no disk, no iptables and no name server.
clusterDNS: [10.96.0.10]
localStorageCapacityIsolation: false
evictionHard: {memory.available: 10Mi}
makeIPTablesUtilChains: false
# A changed ConfigMap would otherwise take a minute to arrive, and a second restart 10 s.
syncFrequency: 5s
featureGates: {KubeletCrashLoopBackOffMax: true}
crashLoopBackOff: {maxContainerRestartPeriod: 2s}
