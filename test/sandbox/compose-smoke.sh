#!/usr/bin/env bash
# Checks docker-compose.yml against a throwaway kind cluster, never against your own:
# the services start, both Temporal clients answer, and the worker and watcher create a cluster.
set -euo pipefail
cd "$(dirname "$0")/../.."

die() { echo "$*" >&2; exit 1; }
docker info >/dev/null 2>&1 || die "A running Docker engine is needed: see https://docs.docker.com/get-started/get-docker/"
command -v kind >/dev/null || die "kind is needed: go install sigs.k8s.io/kind@latest"

name=shardwright-smoke-$$
scratch=$(mktemp -d)
export COMPOSE_PROJECT_NAME=$name KUBECONFIG=$scratch/kubeconfig SHARDWRIGHT_NODE_IMAGE=shardwright:smoke
export TEMPORAL_PORT=17233 TEMPORAL_UI_PORT=18233
SHARDWRIGHT_USER=$(id -u):$(id -g)
export SHARDWRIGHT_USER

finish() {
	local status=$?
	set +e
	((status == 0)) || docker compose logs --tail=40
	docker compose down --volumes --rmi local
	kind delete cluster --name "$name"
	rm -rf "$scratch"
}
trap finish EXIT

kind create cluster --name "$name" --wait 3m
docker build --tag "$SHARDWRIGHT_NODE_IMAGE" .
kind load docker-image --name "$name" "$SHARDWRIGHT_NODE_IMAGE"
kubectl apply --server-side --filename k8s/chart/crds
kubectl wait --for=condition=Established --filename k8s/chart/crds

docker compose up --build --wait --wait-timeout 300
docker compose exec -T admin-tools tctl cluster health
curl --fail --silent --show-error --retry 10 --retry-all-errors --output /dev/null "http://127.0.0.1:$TEMPORAL_UI_PORT"

kubectl apply --filename examples/quickstart.yaml
kubectl wait --for=condition=Ready --filename examples/quickstart.yaml --timeout=15m
docker compose exec -T admin-tools temporal workflow list | grep CreateCluster
echo "docker-compose.yml works"
