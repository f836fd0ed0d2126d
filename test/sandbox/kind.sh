#!/usr/bin/env bash
# Runs the demo on kind, for machines where the sandbox cannot run. It leaves your own kubeconfig alone.
#
#   kind.sh demo | down
set -euo pipefail
cd "$(dirname "$0")/../.."

cluster=shardwright
state=$PWD/.sandbox/kind
export KUBECONFIG=$state/kubeconfig PATH=$PWD/bin:$PATH
export TEMPORAL_ADDRESS=127.0.0.1:7233 TEMPORAL_NAMESPACE=default

die() { echo "$*" >&2; exit 1; }

check() {
	docker info >/dev/null 2>&1 || die "A running Docker engine is needed: see https://docs.docker.com/get-started/get-docker/"
	local program
	for program in kind kubectl helm; do
		command -v "$program" >/dev/null || die "$program is needed: brew install $program, or see its installation guide"
	done
}

up() {
	mkdir -p "$state"
	kind get clusters | grep -qx "$cluster" || kind create cluster --name "$cluster" --config test/sandbox/kind/cluster.yaml --wait 3m
	kind export kubeconfig --name "$cluster"

	local id tag
	docker build --provenance=false --tag shardwright:kind .
	id=$(docker image inspect --format '{{.Id}}' shardwright:kind)
	tag=${id:7:12}
	docker tag shardwright:kind "shardwright:$tag"
	kind load docker-image --name "$cluster" "shardwright:$tag"

	kubectl apply --server-side --force-conflicts --filename test/sandbox/kind/temporal.yaml --filename k8s/chart/crds
	kubectl rollout status deployment/temporal --namespace temporal --timeout=10m
	helm upgrade shardwright k8s/chart --install --namespace shardwright-system --create-namespace --skip-crds --wait \
		--set-string "image.tag=$tag" --set worker.replicas=1 --set watcher.replicas=1
}

case ${1:-} in
demo)
	check
	up
	go run ./test/demo
	printf 'Kubeconfig   %s\nTemporal UI  http://127.0.0.1:8233\n' "$KUBECONFIG"
	;;
down)
	kind delete cluster --name "$cluster"
	rm -rf "$state"
	;;
*) die "usage: kind.sh demo|down" ;;
esac
