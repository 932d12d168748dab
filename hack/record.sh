#!/bin/sh
# Records the README's pictures on a throwaway cluster. Install termtosvg and run "make build" first.
# For each picture, termtosvg runs this script again with the argument "canary" or "plan".
set -eu
cd "$(dirname "$0")/.."

# Usage: enter COMMAND
# Shows the command at a prompt and runs it, with pauses for the viewer.
enter() {
	printf '\033[32m$\033[0m \033[1m%s\033[0m\n' "$1"
	sleep 1
	sh -c "$1" || true
	sleep 3
}

case ${1:-} in
canary)
	enter "sed s/nginx:1.28/nginx:1.29/ examples/canary.yaml | muster apply -f -"
	enter "muster rollout promote deploy/shop --revision 2 --step 2"
	enter "muster rollout status deploy/shop"
	;;
plan)
	enter "sed 's/cpu: 250m/cpu: 20/' examples/web.yaml | muster plan -f -"
	;;
*)
	PATH="$PWD/bin:$PATH"
	folder=$(mktemp -d)
	trap 'muster down --dir "$folder" --purge' EXIT
	export KUBECONFIG="$folder/kubeconfig"
	muster up --detach --dir "$folder"
	muster apply -f examples/canary.yaml -f examples/web.yaml
	termtosvg docs/canary.svg -t window_frame -g 100x21 -c "hack/record.sh canary"
	frames=$(mktemp -d)
	termtosvg "$frames" --still-frames -t window_frame -g 100x25 -c "hack/record.sh plan"
	for last in "$frames"/*.svg; do :; done
	cp "$last" docs/plan.svg
	rm -r "$frames"
	;;
esac
