apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
featureGates:
  KubeletInUserNamespace: true
  KubeletCrashLoopBackOffMax: true
containerRuntimeEndpoint: unix:///run/sandbox/state/data/containerd.sock
authentication:
  x509: {clientCAFile: ca.crt}
volumePluginDir: /var/lib/flex
enableControllerAttachDetach: false

clusterDNS: [10.244.0.1]
clusterDomain: cluster.local
resolvConf: /dev/null

# There are no cgroups, and the host's disk and memory are not this kubelet's to police.
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
makeIPTablesUtilChains: false
localStorageCapacityIsolation: false
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 0%, nodefs.available: 0%, imagefs.available: 0%, nodefs.inodesFree: 0%}
volumeStatsAggPeriod: -1s

# Tests should wait for the product, not for the kubelet.
maxPods: 250
kubeAPIQPS: 1000
kubeAPIBurst: 2000
eventRecordQPS: 0
registryPullQPS: 0
serializeImagePulls: false
syncFrequency: 15s
crashLoopBackOff: {maxContainerRestartPeriod: 2s}
