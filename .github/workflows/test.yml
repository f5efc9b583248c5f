name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

env:
  PIP_EXTRA_INDEX_URL: ${{ vars.TORCH_CPU_INDEX }} # optional: it saves several GB of CUDA
  ROS_AUTOMATIC_DISCOVERY_RANGE: LOCALHOST

jobs:
  pinned:
    name: Every check, on the pinned versions
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      # Without Mesa, the tests of MuJoCo's cameras would be skipped.
      - run: sudo apt-get update && sudo apt-get install --yes libegl1 libegl-mesa0 libgl1-mesa-dri libgl1
      - run: ./run setup gazebo
      # ./run goes on without ROS 2 where it must, and the ROS tests would then be skipped.
      - run: ./run exec python -c 'import rclpy, nextstate_msgs.msg, nextstate_bringup'
      - run: ./run test

  jazzy:
    name: colcon and the launch tests, on official Jazzy
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    container:
      image: ros:jazzy-ros-base
      options: --init
    env:
      NEXTSTATE_WORKSPACE: /opt/nextstate
      OMP_NUM_THREADS: 1
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - name: Install the system's packages
        run: |
          apt-get update
          apt-get install --yes python3-dev python3-pip python3-venv ros-jazzy-launch-pytest
          rosdep update --rosdistro jazzy
          rosdep install --from-paths src --ignore-src --yes \
            --skip-keys "python3-onnxruntime-pip python3-pybullet-pip python3-rosbags-pip"
      - name: Build
        run: /ros_entrypoint.sh docker/build_workspace.sh "$NEXTSTATE_WORKSPACE" requirements/jazzy-all.txt
      - name: colcon test
        run: >-
          /ros_entrypoint.sh docker/entrypoint.sh colcon test --return-code-on-test-failure
          --base-paths src --event-handlers console_cohesion+
          --build-base "$NEXTSTATE_WORKSPACE/build" --install-base "$NEXTSTATE_WORKSPACE/install"
      # Without these two, the tests would start the graph with `nextstate up`.
      - run: /ros_entrypoint.sh docker/entrypoint.sh python -P -c 'import launch_pytest, ros2launch'
      - name: The launch tests
        run: /ros_entrypoint.sh docker/entrypoint.sh python -P -m pytest tests/graph tests/hardware

  images:
    name: The images build, and the robot's runs the demo
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: docker compose -f docker/compose.yaml build robot dev
      - run: docker run --rm --network none nextstate-robot nextstate demo --quick --out /tmp/demo
      - run: docker run --rm nextstate-dev python3 -c 'import gz.math7, sdformat14, gz.common5, gz.sim8'
