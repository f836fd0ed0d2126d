apiVersion: kind.x-k8s.io/v1alpha4
kind: Cluster
nodes:
  - role: control-plane
    # Temporal's node ports, on the host's loopback.
    extraPortMappings:
      - {containerPort: 30233, hostPort: 7233, listenAddress: 127.0.0.1}
      - {containerPort: 31233, hostPort: 8233, listenAddress: 127.0.0.1}
