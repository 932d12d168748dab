#!/bin/sh
# Usage: kubeconfig.sh [SERVER_URL]
# Prints the kubeconfig for Muster's static pod. Apply deploy/controllers or deploy/all first.
# The server defaults to that of kubectl's current context.
set -eu
server=${1:-$(kubectl config view --minify -o 'jsonpath={.clusters[0].cluster.server}')}
secret="-n kube-system secret/muster-token"
# shellcheck disable=SC2086 # $secret must be split into separate arguments
{
	kubectl wait $secret '--for=jsonpath={.data.token}' >&2
	authority=$(kubectl get $secret -o 'jsonpath={.data.ca\.crt}')
	token=$(kubectl get $secret -o 'go-template={{base64decode .data.token}}')
}
cat <<END
apiVersion: v1
kind: Config
current-context: muster
contexts: [{name: muster, context: {cluster: muster, user: muster}}]
clusters: [{name: muster, cluster: {server: "$server", certificate-authority-data: "$authority"}}]
users: [{name: muster, user: {token: "$token"}}]
END
