# A camera that looks at the arm and at a ball on a table, from the side.
format_version: 2
cameras:
  - {name: side, camera_info: side.yaml, position: [1.6, -1.2, 1.0], look_at: [0.4, 0, 0.4]}
objects:
  - {name: table, box: [0.4, 0.8, 0.2], position: [1.0, 0, 0.1], colour: peru}
  - {name: ball, sphere: 0.05, position: [1.0, -0.2, 0.25], colour: red}
