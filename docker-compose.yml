# Temporal on this host, with a worker and a watcher that manage the cluster in your kubeconfig.
# For development: Temporal has no authentication here, so its ports are on loopback only.
# docs/sandbox.md has the steps.
name: shardwright

x-shardwright: &shardwright
  build: .
  # A local cluster's kubeconfig points at 127.0.0.1.
  network_mode: host
  # A kubeconfig is readable only by its owner.
  user: ${SHARDWRIGHT_USER:-1000:1000}
  read_only: true
  cap_drop: [ALL]
  restart: unless-stopped
  environment:
    KUBECONFIG: /kubeconfig
    TEMPORAL_ADDRESS: 127.0.0.1:${TEMPORAL_PORT:-7233}
    TEMPORAL_NAMESPACE: default
    # The cluster must be able to run this image: database pods take their agent from it.
    SHARDWRIGHT_NODE_IMAGE: ${SHARDWRIGHT_NODE_IMAGE:-shardwright:0.1.0}
  volumes:
    - type: bind
      source: ${KUBECONFIG:-~/.kube/config}
      target: /kubeconfig
      read_only: true
      bind: {create_host_path: false}
  depends_on:
    temporal: {condition: service_healthy}

services:
  database:
    image: postgres:16
    restart: unless-stopped
    environment:
      POSTGRES_USER: temporal
      POSTGRES_PASSWORD: ${TEMPORAL_DB_PASSWORD:-temporal}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=temporal]
      interval: 2s
      retries: 60

  temporal:
    image: temporalio/auto-setup:1.29.3
    restart: unless-stopped
    environment:
      DB: postgres12
      DB_PORT: "5432"
      POSTGRES_SEEDS: database
      POSTGRES_USER: temporal
      POSTGRES_PWD: ${TEMPORAL_DB_PASSWORD:-temporal}
      DEFAULT_NAMESPACE_RETENTION: 720h
    ports:
      - 127.0.0.1:${TEMPORAL_PORT:-7233}:7233
    depends_on:
      database: {condition: service_healthy}
    healthcheck:
      # The namespace is the last thing that the image sets up.
      test: [CMD, temporal, operator, namespace, describe, --address=temporal:7233, --namespace=default]
      interval: 5s
      retries: 60

  temporal-ui:
    image: temporalio/ui:2.45.3
    restart: unless-stopped
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_NOTIFY_ON_NEW_VERSION: "false"
    ports:
      - 127.0.0.1:${TEMPORAL_UI_PORT:-8233}:8080
    depends_on:
      temporal: {condition: service_healthy}

  # docker compose exec admin-tools temporal workflow list (or tctl workflow list)
  admin-tools:
    image: temporalio/admin-tools:1.29.7-tctl-1.18.4-cli-1.7.2
    stdin_open: true
    tty: true
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_CLI_ADDRESS: temporal:7233
    depends_on:
      temporal: {condition: service_healthy}

  worker:
    <<: *shardwright
    command: [worker, "--health-address=127.0.0.1:18081"]

  watcher:
    <<: *shardwright
    command: [watch, "--health-address=127.0.0.1:18082"]

volumes:
  database:
