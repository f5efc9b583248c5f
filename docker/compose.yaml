# docs/install.md says how to use these. Each service starts only when it is named, so that a bare
# `docker compose up` cannot put a simulation beside a robot.
name: nextstate

x-as-user: &as-user
  user: "${USER_ID:-1000}:${GROUP_ID:-1000}"
  init: true

x-robot-image: &robot-image
  <<: *as-user
  build:
    context: ..
    dockerfile: docker/robot.Dockerfile
    args:
      EXTRA: ${EXTRA:-}
  image: nextstate-robot
  volumes:
    - ${PWD}:/data
  ulimits:
    rtprio: 21
  # The monitor brakes, calls the stop action, and only then ends.
  stop_grace_period: 30s

services:
  # The stack beside a real robot's driver, disarmed.
  robot:
    <<: *robot-image
    profiles: [robot]
    network_mode: host
    ipc: host
    environment:
      - ROS_DOMAIN_ID
    command: [ros2, launch, nextstate_bringup, hardware.launch.py, "robot:=robot.yaml"]

  # A simulated arm, with no network through which to reach a robot.
  sim:
    <<: *robot-image
    profiles: [sim]
    network_mode: none
    environment:
      ROS_AUTOMATIC_DISCOVERY_RANGE: LOCALHOST
    command: [ros2, launch, nextstate_bringup, sim.launch.py, "gap:=demo"]

  dev:
    <<: *as-user
    profiles: [dev]
    build:
      context: .
      dockerfile: dev.Dockerfile
    image: nextstate-dev
    environment:
      - PIP_EXTRA_INDEX_URL
    volumes:
      - ..:/checkout
      - environment:/checkout/.run

volumes:
  environment:
