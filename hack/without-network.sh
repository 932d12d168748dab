#!/bin/sh
# Usage: without-network.sh COMMAND...
# Runs a command in a network namespace that has only the loopback interface.
exec unshare --map-root-user --net sh -c 'ip link set lo up && exec "$@"' sh "$@"
