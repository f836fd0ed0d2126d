//go:build linux

package main

// The components start in etcDir, which holds the files of config/ and the credentials.
// Client-side rate limits are lifted throughout, so that they do not show up in benchmarks.

// foundations need nothing else to be ready.
var foundations = [][]string{
	{
		"etcd", "--data-dir=" + dataDir + "/etcd", "--logger=zap", "--log-level=warn",
		"--unsafe-no-fsync", // the data does not outlive the sandbox
		"--heartbeat-interval=100", "--election-timeout=500",
	},
	{
		"kube-apiserver", "--etcd-servers=http://127.0.0.1:2379",
		"--advertise-address=" + nodeIP, "--service-cluster-ip-range=" + serviceRange,
		"--tls-cert-file=api.crt", "--tls-private-key-file=api.key", "--client-ca-file=ca.crt",
		"--authorization-mode=RBAC",
		"--service-account-key-file=accounts.key", "--service-account-signing-key-file=accounts.key",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--kubelet-preferred-address-types=InternalIP", "--kubelet-client-certificate=admin.crt", "--kubelet-client-key=admin.key",
		"--enable-priority-and-fairness=false", "--profiling=false",
	},
	{"containerd", "--config=containerd.toml"},
}

// apiClients start once the API server is ready, which spares them their retry delays.
var apiClients = [][]string{
	{
		"kube-controller-manager", "--kubeconfig=kubeconfig", "--leader-elect=false", "--secure-port=0",
		"--service-account-private-key-file=accounts.key", "--root-ca-file=ca.crt", "--flex-volume-plugin-dir=/var/lib/flex",
		"--kube-api-qps=1000", "--kube-api-burst=2000",
		"--node-monitor-grace-period=10m", // a starved kubelet must not turn every pod unready
		"--controllers=*,-persistentvolume-attach-detach-controller,-persistentvolume-expander-controller",
	},
	{"kube-scheduler", "--kubeconfig=kubeconfig", "--leader-elect=false", "--secure-port=0", "--kube-api-qps=1000", "--kube-api-burst=2000"},
	{"kubelet", "--config=kubelet.yaml", "--kubeconfig=" + kubeconfigPath, "--node-ip=" + nodeIP, "--housekeeping-interval=1m"},
	{"kube-proxy", "--config=kube-proxy.yaml"},
	{"coredns", "-conf=Corefile"},
}
