image:
  repository: shardwright
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent

# For the worker and the watcher. Database pods use their own namespace's default service account.
imagePullSecrets: []

# The image that database and gateway pods take /shardwright-node from. Empty means the image above.
nodeImage: ""

temporal:
  # host:port of a Temporal frontend. Never keep Temporal's database on a cluster that Shardwright manages.
  address: temporal-frontend.temporal.svc:7233
  namespace: default

# More environment for both programs, such as TEMPORAL_API_KEY from a Secret.
extraEnv: []

worker:
  replicas: 2
  resources:
    requests: {cpu: 50m, memory: 128Mi}

# One watcher leads; the others stand by.
watcher:
  replicas: 2
  resources:
    requests: {cpu: 50m, memory: 128Mi}

nodeSelector: {}
tolerations: []
