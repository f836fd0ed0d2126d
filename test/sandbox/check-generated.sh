#!/usr/bin/env bash
# Fails when `make generate` would change a file. It writes nothing into the checkout.
set -euo pipefail
cd "$(dirname "$0")/../.."
fresh=$(mktemp -d)
trap 'rm -rf "$fresh"' EXIT

.tools/bin/controller-gen object crd paths=./k8s/api/... "output:crd:dir=$fresh/crds" "output:object:dir=$fresh"
if ! diff -ru k8s/chart/crds "$fresh/crds" || ! diff -u k8s/api/v1alpha1/zz_generated.deepcopy.go "$fresh"; then
	echo "Generated files are out of date: run make generate" >&2
	exit 1
fi
