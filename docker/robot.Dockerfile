# The nodes and the command line on official ROS 2 Jazzy, without torch or Gazebo.
# Build it from the checkout's root: docker compose -f docker/compose.yaml build robot

FROM ros:jazzy-ros-base AS build

RUN apt-get update \
    && apt-get install --yes --no-install-recommends python3-dev python3-venv \
    && rm -rf /var/lib/apt/lists/*

COPY . /checkout
RUN /ros_entrypoint.sh /checkout/docker/build_workspace.sh /opt/nextstate /checkout/requirements/jazzy.txt

# A floating robot, or one described in MJCF, needs "mujoco" here.
ARG EXTRA=""
RUN if [ -n "$EXTRA" ]; then \
        /opt/nextstate/venv/bin/pip install --no-cache-dir \
            --constraint /checkout/requirements/jazzy-all.txt "$EXTRA"; \
    fi


FROM ros:jazzy-ros-core

# For a stop action that switches controllers.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ros-jazzy-controller-manager-msgs \
    && rm -rf /var/lib/apt/lists/*

# ros2 launch runs on the system's Python, and the nodes on this one.
COPY --from=build /opt/nextstate/venv /opt/nextstate/venv
COPY --from=build /opt/nextstate/install /opt/nextstate/install
COPY docker/entrypoint.sh /opt/nextstate/

# The matrices are small, and spinning thread pools take cores from the control loop.
ENV OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
# Any user may run it, and ROS and matplotlib write to the home folder.
ENV HOME=/tmp
USER ubuntu
WORKDIR /data
# ros2 launch secures the robot and closes the bags on Ctrl-C, and not on SIGTERM.
STOPSIGNAL SIGINT
ENTRYPOINT ["/ros_entrypoint.sh", "/opt/nextstate/entrypoint.sh"]
CMD ["nextstate", "--help"]
