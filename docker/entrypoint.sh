#!/bin/bash
# Runs a command with what build_workspace.sh made. ROS 2 is already sourced.
set -e

workspace=${NEXTSTATE_WORKSPACE:-/opt/nextstate}
export PATH=$workspace/venv/bin:$PATH
# shellcheck source=/dev/null
source "$workspace/install/local_setup.bash"
exec "$@"
