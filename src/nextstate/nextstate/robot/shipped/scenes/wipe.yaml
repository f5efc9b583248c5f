# A rounded pad, and a board whose frame is the middle of its upper face.
format_version: 2
tool:
  link: lbr_iiwa_link_7
  position: [0, 0, 0.125]  # of its tip
  mass: 0.2
  friction: 0.3
  parts:
    - {sphere: 0.025, position: [0, 0, -0.025]}
    - {cylinder: [0.012, 0.04], position: [0, 0, -0.06]}
objects:
  - name: board
    position: [0.57, 0, 0.15]
    touch: true
    tolerance: 0.015
    friction: 0.3
    parts:
      - {box: [0.36, 0.44, 0.04], position: [0, 0, -0.02]}
