#!/bin/sh
# Builds what test/conformance needs into bin/conformance. All but Ginkgo comes from the k8s.io/kubernetes module.
set -eu
cd "$(dirname "$0")/.."
go=${GO:-go}
out=bin/conformance
mkdir -p $out

# An image holds no C library, so its programs must be static.
export CGO_ENABLED=0
# Without this linker flag, the kubelet would report its version as v0.0.0.
version=$("$go" -C test list -m -f '{{.Version}}' k8s.io/kubernetes)
GOFLAGS="$("$go" env GOFLAGS) -ldflags=-X=k8s.io/component-base/version.gitVersion=$version"
export GOFLAGS

hack/build.sh test k8s.io/kubernetes/cmd/kubelet $out/kubelet
hack/build.sh test k8s.io/kubernetes/test/images/agnhost $out/agnhost
hack/build.sh test github.com/onsi/ginkgo/v2/ginkgo $out/ginkgo
echo "Building $out/suite.test" >&2
"$go" -C test test -c -vet=off -tags conformance -o "$PWD/$out/suite.test" ./conformance/suite

source=$("$go" -C test list -m -f '{{.Dir}}' k8s.io/kubernetes)
"${CC:-cc}" -Os -static -o $out/pause "$source/build/pause/linux/pause.c"
install -m 644 "$source/test/conformance/testdata/conformance.yaml" "$source/test/images/agnhost/porter/localhost.crt" $out
