#!/bin/sh
# Shows Muster at work on a throwaway cluster.
set -eu
cd "$(dirname "$0")/.."
PATH="$PWD/bin:$PATH"
folder=$(mktemp -d)
export KUBECONFIG="$folder/kubeconfig"
trap 'muster down --dir "$folder" --purge' EXIT
trap 'exit 1' INT TERM

say() { printf '\n# %s\n' "$1"; }
show() {
	printf '$ %s\n' "$1"
	sh -c "$1" 2>&1
}
# expect STATUS COMMAND
expect() {
	status=0
	show "$2" || status=$?
	[ "$status" -eq "$1" ] || { echo "Expected exit status $1, and got $status." && exit 1; }
}

say "Start a cluster: a real API server, Muster's controllers and scheduler, three simulated nodes."
show "muster up --detach --dir $folder"

say "Deploy six pods."
show "muster apply -f examples/web.yaml"

say "Roll out a new image, two pods at a time, with six available throughout."
show "sed 's/nginx:1.28/nginx:1.29/' examples/web.yaml | muster apply -f -"

say "These pods need a node that the cluster lacks, so they wait, and apply exits 3."
expect 3 "muster apply -f examples/gpu-worker.yaml --timeout 1s"

say "They are placed as soon as it is there."
show "muster node add --label pool=gpu --taint gpu=true:NoSchedule"
show "muster apply -f examples/gpu-worker.yaml"

say "Clean up."
