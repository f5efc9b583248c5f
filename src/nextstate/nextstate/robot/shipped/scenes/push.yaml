# A rod with a ball at its end, long enough to keep the arm above a bottle, and a block on a table.
format_version: 2
tool:
  link: lbr_iiwa_link_7
  position: [0, 0, 0.255]  # of the ball's centre
  mass: 0.15
  friction: 0.8
  parts:
    - {sphere: 0.012}
    - {cylinder: [0.004, 0.21], position: [0, 0, -0.105]}
objects:
  - name: table
    box: [0.7, 0.9, 0.04]
    position: [0.6, 0, -0.02]
    friction: 1.0  # the lesser counts, so each object's own does
  - name: block
    box: [0.12, 0.08, 0.05]
    position: [0.58, -0.06, 0.025]
    mass: 0.4
    friction: 0.4
    topic: block/pose
