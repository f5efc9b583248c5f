# Official ROS 2 Jazzy with Gazebo Harmonic and ros2_control. The checkout is mounted, not copied,
# and ./run installs the pinned Python libraries on first use.

FROM ros:jazzy-ros-base

# ROS's Gazebo packages have Python bindings from gz_sim_vendor 0.0.13 on.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        python3-dev \
        python3-venv \
        ros-jazzy-gz-ros2-control \
        ros-jazzy-gz-sim-vendor \
        ros-jazzy-launch-pytest \
        ros-jazzy-ros-gz-bridge \
        ros-jazzy-ros-gz-sim \
        ros-jazzy-ros2-control \
        ros-jazzy-ros2-controllers \
    && rm -rf /var/lib/apt/lists/*

ENV ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST GZ_IP=127.0.0.1 HOME=/tmp

# The volume over .run starts with this folder's mode, and any user has to write there.
RUN install --directory --mode=777 /checkout/.run
USER ubuntu
WORKDIR /checkout
CMD ["bash"]
