#!/bin/sh
# Installs the libraries and builds this checkout, in a shell that has ROS 2 Jazzy sourced.
# It makes WORKSPACE/venv and WORKSPACE/install, which entrypoint.sh then activates.
set -eu

if [ $# -ne 2 ] || [ ! -f "$2" ]; then
    echo "usage: $0 WORKSPACE REQUIREMENTS, such as /opt/nextstate requirements/jazzy.txt" >&2
    exit 2
fi
checkout=$(dirname -- "$(dirname -- "$(readlink -f -- "$0")")")
requirements=$(readlink -f -- "$2")
mkdir -p -- "$1"
cd -- "$1"

python3 -m venv --system-site-packages venv
touch venv/COLCON_IGNORE # Pinocchio's wheels hold package.xml files
PATH=$PWD/venv/bin:$PATH
# Whatever apt installed here may be absent from the image that gets a copy of the environment.
pip install --no-cache-dir --ignore-installed --requirement "$requirements"
# Tests run on the Python that colcon runs on, and the nodes then need not look for theirs.
pip install --no-cache-dir --ignore-installed --no-deps colcon-core

colcon build --base-paths "$checkout/src" --metas "$checkout/colcon.meta" \
    --packages-ignore nextstate_benchmarks
