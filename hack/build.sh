#!/bin/sh
# Usage: build.sh MODULE PACKAGE OUTPUT
# Builds a program, and reports progress after every 100 packages that it compiles.
set -eu
output="$PWD/$3"
echo "Building $3" >&2
# A pipeline hides the exit status of "go build", so the line "built" signals success.
# A line with a space or a colon is a message from Go. Any other line names a compiled package.
{ "${GO:-go}" -C "$1" build -v -o "$output" "$2" 2>&1 && echo "built"; } | {
	count=0
	while IFS= read -r line; do
		case $line in
		built) exit 0 ;;
		"go: downloading "*) ;;
		*[\ :]*) echo "$line" >&2 ;;
		*)
			count=$((count + 1))
			[ $((count % 100)) -ne 0 ] || echo "  $count packages compiled" >&2
			;;
		esac
	done
	exit 1
}
