# A scene for the iiwa: a rod on its flange, a table to press on, and a block to push.
format_version: 2
tool:
  link: lbr_iiwa_link_7
  position: [0, 0, 0.2]  # the rod's tip
  parts:
    - {cylinder: [0.01, 0.155], position: [0, 0, -0.0775]}
  mass: 0.2
objects:
  - {name: table, box: [0.5, 0.8, 0.2], position: [0.65, 0, 0.1], touch: true, friction: 0.4}
  - {name: block, box: [0.08, 0.08, 0.06], position: [0.6, 0, 0.23], mass: 0.3, topic: block/pose}
