#!/bin/sh
# What `./run test` runs inside the environment. Every check runs even if an earlier one fails.
set -u

root=$(dirname -- "$(dirname -- "$0")")
export ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST GZ_IP=127.0.0.1
unset ROS_STATIC_PEERS ROS_DISCOVERY_SERVER
# The tests start hundreds of processes, and each would compile the source again.
unset PYTHONDONTWRITEBYTECODE

# Paths among the arguments are the caller's inside the checkout, and the checkout's outside it.
case "$(pwd -P)/" in
    "$root"/*) ;;
    *) cd "$root" || exit ;;
esac
[ $# -eq 0 ] || exec python -P -m pytest "$@"

cd "$root" || exit
failed=
check() {
    echo "== $*" >&2
    "$@" || failed="$failed
  $*"
}
check ruff check .
check ruff format --check .
check mypy
check lint-imports
check python -P -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

if [ -n "$failed" ]; then
    echo "These checks failed:$failed" >&2
    exit 1
fi
echo "All checks passed." >&2
