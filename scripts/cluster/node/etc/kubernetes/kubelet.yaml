apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
clusterDNS: [10.0.2.15]
clusterDomain: cluster.local
enableServer: false
authentication: { webhook: { enabled: false } }
authorization: { mode: AlwaysAllow }
makeIPTablesUtilChains: false
# Measuring folders, like all else, is slow on an emulated CPU.
localStorageCapacityIsolation: false
runtimeRequestTimeout: 10m
