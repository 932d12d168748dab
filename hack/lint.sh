#!/bin/sh
# Runs go vet and golangci-lint on the three modules.
#
# The modules share a temporary Go workspace, because golangci-lint would otherwise
# analyse Kubernetes again for each module, which takes minutes.
set -eu
cd "$(dirname "$0")/.."

workspace=$(mktemp -d)
trap 'rm -rf "$workspace"' EXIT
export GOWORK="$workspace/go.work"
"${GO:-go}" work init "$PWD" "$PWD/cmd/muster-apiserver" "$PWD/test"

set -- ./... ./cmd/muster-apiserver/... ./test/...
"${GO:-go}" vet "$@"
golangci-lint run "$@"
