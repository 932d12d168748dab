#!/bin/sh
# Usage: karpenter.sh FOLDER
# Builds Karpenter with its own provider for simulated nodes, and writes its CRDs, for "make karpenter".
set -eu
module=sigs.k8s.io/karpenter
version=v1.14.1
mkdir -p "$1"
folder=$(cd "$1" && pwd)
GOBIN=$folder "${GO:-go}" install "$module/kwok@$version"
source=$("${GO:-go}" env GOMODCACHE)/$module@$version
cat "$source"/pkg/apis/crds/*.yaml "$source"/kwok/apis/crds/*.yaml >"$folder/crds.yaml"
