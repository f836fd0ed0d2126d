apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
clientConnection: {kubeconfig: kubeconfig, qps: 1000, burst: 2000}
mode: nftables
clusterCIDR: 10.244.0.0/16
nftables: {minSyncPeriod: 50ms}
# Zero leaves the kernel's settings alone.
conntrack: {maxPerCore: 0, tcpEstablishedTimeout: 0s, tcpCloseWaitTimeout: 0s}
