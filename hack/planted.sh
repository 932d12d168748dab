#!/bin/sh
# Usage: planted.sh [FAULT...]
# Shows that the soak can fail. Each patch in internal/testing/soak/planted is a deliberate bug. This applies one at
# a time to a copy of the working tree, and requires the soak to report a broken promise.
set -eu
cd "$(dirname "$0")/.."
patches="$PWD/internal/testing/soak/planted"

copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
trap 'exit 130' INT TERM
cp -R go.mod go.sum internal scheduler "$copy"
cd "$copy"
# Without a repository of its own, git would apply the patches relative to any repository around the copy.
git init --quiet

for patch in "$patches"/*.patch; do
	if ! git apply --check "$patch"; then
		echo "$patch does not apply. Make the same bug in today's code, and put its \"git diff -U1\" in the file." >&2
		exit 1
	fi
done

if [ $# -eq 0 ]; then
	for patch in "$patches"/*.patch; do
		set -- "$@" "$(basename "$patch" .patch)"
	done
fi
for fault in "$@"; do
	if [ ! -f "$patches/$fault.patch" ]; then
		echo "There is no planted fault \"$fault\" in $patches." >&2
		exit 1
	fi
done

soak() {
	"${GO:-go}" test -trimpath -vet=off -count=1 ./internal/testing/soak -run Random -failures 1 >soak.log 2>&1
}

if ! soak; then
	cat soak.log
	echo "The soak fails with no fault planted, so its failures would prove nothing." >&2
	exit 1
fi

missed=0
for fault in "$@"; do
	git apply "$patches/$fault.patch"
	if soak; then
		echo "MISSED  $fault"
		missed=$((missed + 1))
	elif report=$(grep -m 1 -o 'seed [0-9]* breaks the promise that [^:]*' soak.log); then
		echo "caught  $fault: $report"
	else
		cat soak.log
		echo "The soak did not run with $fault planted." >&2
		exit 1
	fi
	git apply --reverse "$patches/$fault.patch"
done
echo "The soak caught $(($# - missed)) of $# planted faults."
[ "$missed" -eq 0 ]
